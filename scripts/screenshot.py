"""Takes the README's picture of the page, from a local relay with made-up events."""

import itertools
import tempfile
import time
from pathlib import Path

from relay.base.times import HOUR
from tests.support import seeding
from tests.support.tools import chromium
from tests.support.workerd import ROOT, Workerd
from tests.support.world import World

EVENTS = (
    ("ci", "build.failed", "main at 4f2a9c1", "Two tests failed in checkout"),
    ("ci", "build.passed", "main at 8be03d7", "412 tests in 3 min 20 s"),
    ("shop", "order.placed", "Order 1042", "Two kettles and a teapot, for Lisbon"),
    ("billing", "invoice.paid", "Invoice 2026-0311", "€84.00, by card"),
    ("warehouse", "parcel.shipped", "Order 1042", "Left the depot, and is due on Friday"),
    ("shop", "order.placed", "Order 1043", "Six cups, for Osaka"),
)
HOURLY = (2, 1, 0, 0, 1, 3, 6, 9, 12, 8, 11, 14, 9, 7, 10, 13, 16, 12, 8, 9, 5, 7, 4)


def a_day() -> str:
    world, this_hour = World(), int(time.time() * 1000) // HOUR * HOUR
    events = itertools.cycle(EVENTS)
    for hours_ago, count in reversed(list(enumerate(reversed(HOURLY), start=1))):
        for number, (source, kind, subject, summary) in zip(range(count), events, strict=False):
            world.ms = this_hour - hours_ago * HOUR + number * HOUR // count
            link = "https://ci.example.com/" if source == "ci" else None
            world.post(source=source, kind=kind, subject=subject, summary=summary, link=link)
    return world.db.dump()


if __name__ == "__main__":
    stored = a_day()
    with (
        tempfile.TemporaryDirectory() as folder,
        Workerd(Path(folder)) as relay,
        chromium() as browser,
    ):
        seeding.move_in(relay, stored)
        relay.ring()
        relay.ping(relay.monitor("backup", cron="0 3 * * *") + "/1")
        page = browser.new_page(viewport={"width": 1200, "height": 760})
        page.goto(relay.url)
        page.get_by_label("Token").fill(relay.token("admin"))
        page.get_by_role("button", name="Sign in").click()
        page.get_by_text("Live", exact=True).wait_for()
        page.screenshot(path=ROOT / "docs/page.png")
