"""The timeline, and the counts beside it."""

from relay.actions import browsing, events, finding, status
from relay.base.errors import Forbidden, Invalid
from relay.base.times import parse_moment
from relay.base.web import Response
from relay.http.page import dates, signing_in
from relay.http.page.context import PageContext, Rejected
from relay.http.page.submitting import lines_in
from relay.http.page.templating import url

EVENTS_PER_PAGE = 25
ACTIVE_SOURCES = 6


def timeline(page: PageContext) -> Response:
    if not page.may(finding.fill_page):
        return signing_in.required(page, 200)
    asked = page.asked
    row = asked.pop("row", "")  # The reader comes back from this event, and expects to see it.
    filters = {name: asked.get(name, "").lower() or None for name in ("source", "kind")}
    filters |= {name: asked.get(name) for name in ("q", "where", "since", "until")}
    where = lines_in(asked.get("where", ""))
    query = filters | dates.time_range(asked)
    edge = "after" if "after" in asked else "before"
    place = {edge: asked.get(edge)}
    try:
        found = page.call(
            finding.fill_page, query | place | {"where": where, "limit": EVENTS_PER_PAGE}
        )
    except (Invalid, Forbidden) as failure:
        if failure.field not in filters:
            raise
        page.rejected = page.rejected or Rejected("search", asked, failure)
        found, edge, place = finding.BriefPage([], None), "before", {"before": None}
        is_live = False
    else:
        since, now = query["since"], page.hub.clock.now
        starts_later = since and parse_moment(since)(now) > now
        is_live = not (query["until"] or starts_later)

    shown = sorted(found.events, key=lambda event: -event.id)
    newer, older = _neighbours(shown, place, found.next)
    if newer is None and edge == "after":
        # Paging has reached the newest events. This page may be short, so show the first instead.
        del asked["after"]
        asked |= {"row": row}
        return timeline(page)
    if row.isdecimal() and len(row) < 16 and older and int(row) < older:
        # Newer events have pushed that row off this page, so show the page that starts with it.
        asked.pop("after", None)
        asked["before"] = str(int(row) + 1)
        return timeline(page)

    filters["zone"] = asked.get("zone") if filters["since"] or filters["until"] else None
    return page.render(
        "timeline.html",
        filters=filters,
        events=shown,
        newer=None if newer is None else url("/", after=newer, **filters),
        older=None if older is None else url("/", before=older, **filters),
        is_live=is_live and newer is None,
        stream=page.stream(),
        may_post=page.may(events.post_event),
        misspelt=[] if shown else page.unknown_sources(filters["source"]),
        **_overview(page),
    )


def _neighbours(
    shown: list[finding.BriefEvent], place: dict[str, str | None], onwards: int | None
) -> tuple[int | None, int | None]:
    """The `after` of the newer page and the `before` of the older, where there are such."""
    if after := place.get("after"):
        return onwards, shown[-1].id if shown else int(after) + 1
    if before := place["before"]:
        return shown[0].id if shown else max(0, int(before) - 1), onwards
    return None, onwards


def overview(page: PageContext) -> Response:
    """The timeline's side column alone, which live.js fetches to keep its counts up."""
    if not page.may(finding.fill_page):
        return signing_in.required(page, then="/")
    return page.render("overview.html", **_overview(page))


def _overview(page: PageContext) -> dict[str, object]:
    return {
        "sources": page.call(browsing.list_active_sources, {"limit": ACTIVE_SOURCES}),
        "hours": page.call(browsing.count_recent_events),
        "connected": page.call(status.list_connected) if page.health else [],
    }
