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

from relay_cli.display import Record, cell, plain, safe_json
from relay_cli.display.tables import ATTEMPTS, Columns
from relay_client import RelayError

ITEMS_PER_PROGRESS_LINE = 5000  # where stderr is a log, and so cannot show a bar
PIPE_WIDTH = 2000  # columns, so that in a pipe each row of a table stays on one line


def say(message: str) -> None:
    """Write to stderr. The message may quote other people's text."""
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
        redirect_stdout=False,  # Or results that are meant for a file would go to stderr.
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
        if done >= said + ITEMS_PER_PROGRESS_LINE:
            say(f"{doing}: {done:,}" + (f" of {total:,}" if total else " so far"))
            said = done

    yield report


def can_ask() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def confirm(place: str, question: str) -> None:
    """Raises unless the answer is yes. `place` names the relay."""
    question = f"{place}: {question}"
    # asyncio acts on Ctrl-C only at the next await, which would not come until an answer is typed.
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
    """Report a change: as the relay's answer with --json, and otherwise in a sentence on stderr."""
    if as_json:
        print_json(answer)
    else:
        say(sentence)


def print_value(answer: Record, field: str, *, as_json: bool) -> None:
    """Print the one field that a script would capture, such as a new id, or with --json all."""
    if as_json:
        print_json(answer)
    else:
        print(plain(answer[field]), flush=True)


def print_json(value: object) -> None:
    print(safe_json(value, indent=2), flush=True)


def print_line(value: object) -> None:
    print(safe_json(value), flush=True)


def stdout_console() -> Console:
    return Console(width=None if sys.stdout.isatty() else PIPE_WIDTH)


def print_record(record: Record, fields: Columns) -> None:
    table = Table.grid(Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
    for name, read in fields.items():
        table.add_row(name, cell(read(record)))
    stdout_console().print(table)


def print_list(answer: Record, name: str, columns: Columns, *, as_json: bool) -> None:
    """Print the list `answer[name]` as a table, or with --json the whole answer."""
    if as_json:
        print_json(answer)
    elif answer[name]:
        _print_table(answer[name], columns)
    else:
        say(f"No {name}.")


def _print_table(rows: Sequence[Record], columns: Columns) -> None:
    copied = ("Id", "Source", "App")  # People copy these into commands, so they stay on one line.
    headings = (Column(name, overflow="fold", no_wrap=name in copied) for name in columns)
    table = Table(*headings, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(cell(read(row)) for read in columns.values()))
    stdout_console().print(table)


def print_with_attempts(answer: Record, fields: Columns, *, as_json: bool) -> None:
    """Print a subscription or a notification, and then a table of its latest attempts."""
    if not as_json:
        print_record(answer, fields)
        print(flush=True)
    print_list(answer, "attempts", ATTEMPTS, as_json=as_json)
    say_notice(answer)
