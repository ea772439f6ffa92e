"""What relay serves to anyone, straight from the Worker. It holds no data."""

import base64
import html
from pathlib import Path

from relay.base import jsontext
from relay.base.bodies import SmallBody
from relay.base.web import Response, text_response
from relay.http.handler import Handler, InWorker
from relay.http.page.context import PAGE_HEADERS

# Stands for this relay's address in docs/adopting.md.
EXAMPLE_ORIGIN = "https://relay.example.com"

_FOLDER = Path(__file__).parent / "served"


class File(Handler):
    def __init__(self, content: str | bytes, media_type: str) -> None:
        self._content = content
        self._media_type = media_type

    def screen(self, call: InWorker) -> None:
        pass

    async def answer(self, call: InWorker) -> Response:
        if isinstance(self._content, bytes):
            response = text_response(SmallBody(self._content), self._media_type)
        else:
            body = self._content.replace(EXAMPLE_ORIGIN, html.escape(call.request.origin))
            response = text_response(body, f"{self._media_type}; charset=utf-8")
        response.headers |= PAGE_HEADERS | {"cache-control": "public, max-age=300"}
        return response


def served(name: str, media_type: str) -> File:
    """Read at import, so that a file left out of a bundle stops the deploy."""
    return File((_FOLDER / name).read_text(encoding="utf-8"), media_type)


# iOS takes no SVG for its Home Screen. It is kept in base64, since wrangler uploads no PNG unasked.
ICON = File(base64.b64decode((_FOLDER / "icon.png.txt").read_bytes()), "image/png")

# With this, a phone can install the page, which iOS requires before it allows notifications.
MANIFEST = File(
    jsontext.dump(
        {
            "name": "relay",
            "start_url": "/",
            "display": "standalone",
            "icons": [
                {"src": "/static/icon.png", "sizes": "192x192", "type": "image/png"},
                {"src": "/static/icon.svg", "sizes": "any", "type": "image/svg+xml"},
            ],
        }
    ),
    "application/manifest+json",
)
