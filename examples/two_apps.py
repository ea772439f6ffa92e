"""One app's event reaches another: a shop posts an order, and a warehouse is sent it.

In a clone, with `make run` running and .venv/bin on the PATH:

    curl -O http://127.0.0.1:8787/client/relay_app.py
    export SHOP_KEY=$(relay apps register shop --post-only)
    export WAREHOUSE_KEY=$(relay apps register warehouse --source shop)
    relay subscriptions add warehouse http://127.0.0.1:8788/hook --source shop --kind order
    PYTHONPATH=. python examples/two_apps.py
"""

import os
import queue
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from relay_app import Relay, RelayError

URL = os.environ.get("RELAY_URL", "http://127.0.0.1:8787")
PORT = int(os.environ.get("WAREHOUSE_PORT", "8788"))

shop = Relay(URL, "shop", os.environ["SHOP_KEY"])
warehouse = Relay(URL, "warehouse", os.environ["WAREHOUSE_KEY"])

# A real app keeps both of these in its database.
seen: set[str] = set()
inbox: queue.Queue[dict[str, Any]] = queue.Queue()


class Hook(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        try:
            frame = warehouse.verify(dict(self.headers), body)
        except RelayError:
            self.send_error(401)
            return
        # Delivery is at least once, and `relay subscriptions test` sends a frame with no event.
        if frame["type"] == "event" and self.headers["webhook-id"] not in seen:
            seen.add(self.headers["webhook-id"])
            inbox.put(frame["event"])
        self.send_response(204)  # Answer first. The work happens below.
        self.end_headers()


with HTTPServer(("127.0.0.1", PORT), Hook) as server:
    threading.Thread(target=server.serve_forever, daemon=True).start()
    order = shop.post(kind="order.placed", subject="Order 1042", summary="Two kettles")
    print(f"shop posted event {order['id']}")
    event = inbox.get(timeout=30)
    print(f"warehouse got event {event['id']}: {event['subject']}")
    server.shutdown()
