"""Which live events a search in the terminal UI shows."""

from datetime import datetime

import pytest

from relay_cli.tui.search import Search


@pytest.mark.parametrize(
    ("typed", "is_shown"),
    [
        ("failed", True),
        ("until:2026-12-30", True),
        ("until:2026-12-29", False),
        ("until:2027-01-05T09:00Z", True),
        ("until:1h", False),
        ("since:1h", True),
        ("since:2026-12-30 until:2026-12-30", True),
        ("since:2026-12-31", False),
    ],
)
def test_a_live_event_is_shown_if_it_is_within_the_searchs_times(typed, is_shown):
    late_that_day = datetime(2026, 12, 30, 23, 59).astimezone().isoformat()
    assert Search.parse(typed).spans(late_that_day) == is_shown
