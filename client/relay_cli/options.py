"""Options that several commands take, and how their values are read."""

from typing import Annotated

import typer

from relay.base.errors import Invalid
from relay.sources.api import read_where
from relay.sources.own_headers import headers_in
from relay_client import Misconfigured


def lowercase(text: str) -> str:
    return text.strip().lower()


def listed(option: str, values: list[str] | None) -> list[str] | None:
    """The values of an option that may be repeated, or given several with commas."""
    names = [value.replace(",", " ").split() for value in values or []]
    if not all(names):  # Passing over it would take in more than was meant.
        raise Misconfigured(f"{option} is empty. If it comes from a variable, that is unset.")
    return sorted({name for several in names for name in several}) or None


def channel_ids(values: list[str] | None) -> list[str] | None:
    # A word is left as it is, for the relay to refuse: "general" is a name, not an id.
    names = listed("--channel", values)
    return names and [name if name.isalpha() else name.upper() for name in names]


def not_empty(option: typer.CallbackParam, value: str | None) -> str | None:
    if value is not None and not value.strip():
        raise Misconfigured(
            f"{option.opts[0]} is empty. If it comes from a variable, that is unset."
        )
    return value


def _conditions(typed: list[str] | None) -> list[str] | None:
    """They are checked here, so that a command that waits out an outage says so at once."""
    try:
        return [each.text for each in read_where(typed)] if typed else None
    except ValueError as reason:
        raise Misconfigured(f"--where {reason}.") from None


def headers_given(typed: list[str] | None) -> dict[str, str] | None:
    try:
        return headers_in(typed) if typed else None
    except Invalid as fault:
        raise Misconfigured(f"--header: {fault.message}") from None


AlwaysJson = Annotated[
    bool, typer.Option("--json", help="Has no effect: this command always prints JSON.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
Sources = Annotated[
    list[str] | None,
    typer.Option(
        "--source", parser=lowercase, metavar="SOURCE", help="Only these sources. Repeatable."
    ),
]
Kinds = Annotated[
    list[str] | None,
    typer.Option(
        "--kind",
        parser=lowercase,
        metavar="KIND",
        help="Only these kinds. `order` also matches `order.placed`. Repeatable.",
    ),
]
Channels = Annotated[
    list[str] | None,
    typer.Option(
        "--channel", metavar="C…", help="Only bells from these Slack channels, by id. Repeatable."
    ),
]
Search = Annotated[
    str | None,
    typer.Option(
        "--search",
        "-q",
        metavar="WORDS",
        callback=not_empty,
        help="Only events with all these words in their headline, source, kind or log.",
    ),
]
Where = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FIELD=VALUE",
        callback=_conditions,
        help="Only events whose data or payload has this, as in ref=refs/heads/main. "
        "Also a=x,y for either, a=x* for a start, and a!=x. Repeatable.",
    ),
]
Since = Annotated[
    str | None,
    typer.Option(
        metavar="7d|DATE|TIME", callback=not_empty, help="Only events received from this time on."
    ),
]
Until = Annotated[
    str | None,
    typer.Option(
        metavar="7d|DATE|TIME", callback=not_empty, help="Only events received before this time."
    ),
]
OfApp = Annotated[
    str | None,
    typer.Option("--app", metavar="APP", parser=lowercase, help="Only those of this app."),
]
Limit = Annotated[int, typer.Option(min=1, max=200, help="List at most this many.")]
Headers = Annotated[
    list[str] | None,
    typer.Option(
        "--header",
        metavar="'NAME: VALUE'",
        help="A header to send too, such as a token. Give up to five.",
    ),
]
