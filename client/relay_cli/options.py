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
    """The names in an option that may be repeated, or given several with commas."""
    names: set[str] = set()
    for value in values or []:
        spaced = value.replace(",", " ")
        refuse_empty(option, spaced)
        names.update(spaced.split())
    return sorted(names) or None


def channel_ids(values: list[str] | None) -> list[str] | None:
    names = listed("--channel", values)
    if names is None:
        return None
    # In capitals, a name such as "general" could pass for an id. As it is, the relay refuses it.
    return [name if name.isalpha() else name.upper() for name in names]


def refuse_empty(option: str, value: str | None) -> None:
    """To take an empty value as no value would act on more, or on other things, than was meant."""
    if value is not None and not value.strip():
        raise Misconfigured(f"{option} is empty. If it comes from a variable, that is unset.")


def not_empty(option: typer.CallbackParam, value: str | None) -> str | None:
    """`refuse_empty` as an option's callback."""
    refuse_empty(option.opts[0], value)
    return value


def _conditions(typed: list[str] | None) -> list[str] | None:
    """Check --where at once, since a command may wait out an outage before the relay can."""
    try:
        return [each.text for each in read_where(typed)] if typed else None
    except ValueError as reason:
        raise Misconfigured(f"--where {reason}.") from None


def headers_given(typed: list[str] | None) -> dict[str, str] | None:
    try:
        return headers_in(typed) if typed else None
    except Invalid as fault:
        raise Misconfigured(f"--header: {fault.message}") from None


TIME_HELP = "Give an age such as 30m or 7d, a date in UTC, or an ISO 8601 time with a zone."
SEVERAL_HELP = "Repeat it, or give several with commas."

AlwaysJson = Annotated[
    bool,
    typer.Option(
        "--json", show_default=False, help="Has no effect: this command always prints JSON."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Yes = Annotated[
    bool, typer.Option("--yes", "-y", help="Do not ask first. It asks only on a terminal.")
]
Sources = Annotated[
    list[str] | None,
    typer.Option(
        "--source",
        parser=lowercase,
        metavar="SOURCE",
        help=f"Only events from this source. {SEVERAL_HELP}",
    ),
]
Kinds = Annotated[
    list[str] | None,
    typer.Option(
        "--kind",
        parser=lowercase,
        metavar="KIND",
        help=f"Only this kind. `order` also matches `order.placed`. {SEVERAL_HELP}",
    ),
]
Channels = Annotated[
    list[str] | None,
    typer.Option(
        "--channel",
        metavar="C…",
        help=f"Only bells from the Slack channel with this id. {SEVERAL_HELP}",
    ),
]
Search = Annotated[
    str | None,
    typer.Option(
        "--search",
        "-q",
        metavar="WORDS",
        callback=not_empty,
        help="Only events with all these words, in any letter case, in their subject, summary, "
        "source, kind or published text.",
    ),
]
Where = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FIELD=VALUE",
        callback=_conditions,
        help="Only events whose data or payload has this value, as in ref=refs/heads/main. "
        "a=x,y matches either value, a=x* one that starts with x, and a!=x any other. Dots go "
        "into objects, as in sender.login. Repeat it for up to five, which must all hold.",
    ),
]
Since = Annotated[
    str | None,
    typer.Option(
        metavar="7d|DATE|TIME",
        callback=not_empty,
        help=f"Only events received from this time on. {TIME_HELP}",
    ),
]
Until = Annotated[
    str | None,
    typer.Option(
        metavar="7d|DATE|TIME",
        callback=not_empty,
        help="Only events received before this time. A date means the start of that day in UTC.",
    ),
]
OfApp = Annotated[
    str | None,
    typer.Option(
        "--app", metavar="APP", parser=lowercase, help="Only those of the app with this id."
    ),
]
Limit = Annotated[int, typer.Option(min=1, max=200, help="List at most this many.")]
Headers = Annotated[
    list[str] | None,
    typer.Option(
        "--header",
        metavar="'NAME: VALUE'",
        help="A header to add to each request, such as a token. Repeat it for up to five.",
    ),
]
