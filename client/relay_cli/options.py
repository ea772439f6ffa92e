"""Options that several commands take, and how their values are read."""

from typing import Annotated

import typer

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


AlwaysJson = Annotated[
    bool, typer.Option("--json", help="Has no effect: this command always prints JSON.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
Source = Annotated[
    str | None, typer.Option(parser=lowercase, metavar="SOURCE", help="Only from this source.")
]
Sources = Annotated[
    list[str] | None,
    typer.Option(
        "--source", parser=lowercase, metavar="SOURCE", help="Only these sources. Repeatable."
    ),
]
Kind = Annotated[
    str | None,
    typer.Option(
        parser=lowercase,
        metavar="KIND",
        help="Only this kind. `order` also matches `order.placed`.",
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
        help="Only events with all these words in their subject, summary, source or kind.",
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
