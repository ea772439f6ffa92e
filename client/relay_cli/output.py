"""Tables for people, and JSON for programs."""

import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, ProgressColumn
from rich.prompt import Confirm
from rich.table import Column, Table

from relay_cli.display import ATTEMPTS, Columns, Record, cell, plain, safe_json
from relay_client import RelayError

SAID_EVERY = 5000  # items, where progress goes to a log and not to a terminal


def say(message: str) -> None:
    print("\n".join(map(plain, message.split("\n"))), file=sys.stderr, flush=True)


def say_notice(answer: Record) -> None:
    if answer["notice"]:
        say(answer["notice"])


def say_connection(connected: bool, detail: str) -> None:
    say(f"Connected ({detail})." if connected else f"{detail} Retrying.")


def progress_bar(*more: ProgressColumn) -> Progress:
    return Progress(
        *Progress.get_default_columns(),
        *more,
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,  # which may be a file that takes the results
        disable=not sys.stderr.isatty(),
    )


@contextmanager
def progress(doing: str, *, prints: bool = False) -> Iterator[Callable[[int, int | None], None]]:
    """Yields a function that takes how many are done, and of how many if that is known.

    Work that `prints` to the terminal gets no bar, which would be drawn over its lines.
    """
    if sys.stderr.isatty() and not (prints and sys.stdout.isatty()):
        with progress_bar(MofNCompleteColumn()) as bar:
            task = bar.add_task(doing, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
        return
    said = 0

    def report(done: int, total: int | None) -> None:
        nonlocal said
        if done >= said + SAID_EVERY:
            say(f"{doing}: {done:,}" + (f" of {total:,}" if total else " so far"))
            said = done

    yield report


def can_ask() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def confirm(place: str, question: str) -> None:
    """Raises unless the answer is yes. `place` names the relay."""
    question = f"{place}: {question}"
    # asyncio's own handler would wait for an await, and so for the answer.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        agreed = _YesOrNo.ask(cell(question), console=Console(stderr=True), default=False)
    finally:
        signal.signal(signal.SIGINT, handler)
    if not agreed:
        raise RelayError("Nothing was changed.")


class _YesOrNo(Confirm):
    def process_response(self, value: str) -> bool:
        return value.strip().lower() in ("y", "yes")


def print_done(answer: Record, sentence: str, *, as_json: bool) -> None:
    print_json(answer) if as_json else say(sentence)


def print_json(value: object) -> None:
    print(safe_json(value, indent=2), flush=True)


def print_line(value: object) -> None:
    print(safe_json(value), flush=True)


def stdout_console() -> Console:
    return Console(width=None if sys.stdout.isatty() else 2000)  # in a pipe, a line a row


def print_record(record: Record, fields: Columns) -> None:
    table = Table.grid(Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
    for name, read in fields.items():
        table.add_row(name, cell(read(record)))
    stdout_console().print(table)


def print_list(answer: Record, name: str, columns: Columns, *, as_json: bool) -> None:
    rows: Sequence[Record] = answer[name]
    if as_json:
        return print_json(answer)
    if not rows:
        return say(f"No {name}.")
    headings = (
        Column(name, overflow="fold", no_wrap=name in ("Id", "Source", "App")) for name in columns
    )
    table = Table(*headings, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(cell(read(row)) for read in columns.values()))
    stdout_console().print(table)
    return None


def print_with_attempts(answer: Record, fields: Columns, *, as_json: bool) -> None:
    """For a subscription or a notification."""
    if not as_json:
        print_record(answer, fields)
        print(flush=True)
    print_list(answer, "attempts", ATTEMPTS, as_json=as_json)
    say_notice(answer)
