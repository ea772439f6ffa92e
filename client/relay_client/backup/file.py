"""A backup's file, read a line at a time however it was saved."""

import hashlib
import io
import json
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

from relay.base import jsontext
from relay.base.errors import Invalid
from relay.base.limits import MAX_IMPORT_BYTES
from relay.base.times import SECOND
from relay.sources.backup import LATER_FIELDS, Record, read_record
from relay_client.backup.batches import Size
from relay_client.backup.contents import Contents
from relay_client.errors import Misconfigured
from relay_client.types import BackupSummary, Sender

LONGEST_LINE = 2 * MAX_IMPORT_BYTES  # characters, with room for an editor's escapes
_GZIP = b"\x1f\x8b"


class Checked(NamedTuple):
    digest: str  # of the records, and not of how they are spelled
    contents: Contents


def check_backup(path: str | Path) -> BackupSummary:
    """Read a whole file, or stdin for `-`. Raises Misconfigured, which names the first bad line."""
    with open_backup(path) as file:
        return summarize(file.name, file.check())


def summarize(name: str, checked: Checked) -> BackupSummary:
    digest, contents = checked
    active = ((number, contents.subscriptions[number]) for number in contents.sending)
    senders = [Sender(number, each.app, each.url) for number, each in active]
    return BackupSummary(name, digest, contents.is_full, contents.counts, senders)


@contextmanager
def open_backup(path: str | Path) -> Iterator["BackupFile"]:
    """Open a file, or stdin for `-`. It is read twice, so a pipe is first copied to a file."""
    is_stdin = str(path) == "-"
    name = "stdin" if is_stdin else str(path)
    with ExitStack() as stack:
        try:
            stream = sys.stdin.buffer if is_stdin else stack.enter_context(Path(path).open("rb"))
            if not stream.seekable():
                copy = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(stream, copy)
                stream = copy
            stream.seek(0)
            start = stream.read(4)
        except OSError as error:
            raise Misconfigured(f"Cannot read {name}: {error.strerror}.") from None
        if start.startswith(_GZIP):
            raise Misconfigured(f"{name} is compressed. Use `gunzip -c FILE | relay import -`.")
        # Bytes that are not text get through as surrogates, so that their line can be named.
        text = io.TextIOWrapper(stream, json.detect_encoding(start), "surrogateescape")
        yield BackupFile(name, stack.enter_context(text))


def _canonical(record: Record) -> bytes:
    """Return the record in one fixed spelling, for the file's digest."""

    def spell(value: bytes | frozenset[str]) -> object:
        return hashlib.sha256(value).hexdigest() if isinstance(value, bytes) else sorted(value)

    # A field that a file lacks must not change its digest, or an import could not be resumed by a
    # later release.
    later = LATER_FIELDS.get(record.type, ())
    absent = {each.name for each in later if record.fields[each.name] == each.default}
    fields = {name: value for name, value in record.fields.items() if name not in absent}
    return json.dumps([record.type, fields], sort_keys=True, default=spell).encode()


class BackupFile:
    def __init__(self, name: str, text: io.TextIOWrapper) -> None:
        self.name = name
        self._text = text

    def check(self) -> Checked:
        """Raises Misconfigured for the first line that the relay would refuse."""
        contents, digest, number = Contents(int(time.time() * SECOND)), hashlib.sha256(), 0
        for number, record in self.records():
            try:
                parsed = read_record(record)
                contents.add(parsed)
                if not Size().plus(record).fits:
                    raise Invalid("It is larger than a record can be.")
            except (Invalid, ValueError) as fault:
                raise self._at(number, getattr(fault, "message", f"{fault}.")) from None
            digest.update(_canonical(parsed))
        if not contents.counts:
            raise Misconfigured(f"{self.name} is empty. The export that wrote it may have failed.")
        if contents.is_full and not contents.ended:
            raise Misconfigured(
                f"{self.name} was cut short: it stops at line {number}, without its end record. "
                "Export it again."
            )
        return Checked(digest.hexdigest(), contents)

    def records(self) -> Iterator[tuple[int, object]]:
        """Yield the number and the parsed JSON of each line that is not blank."""
        self._text.seek(0)
        for number in count(1):
            try:
                line = self._text.readline(LONGEST_LINE)
                if not line:
                    return
                encoded = line.strip().encode()
            except UnicodeError:
                raise self._at(number, "It is not UTF-8 text.") from None
            if len(line) == LONGEST_LINE:
                raise self._at(number, "It is longer than a record can be.")
            if encoded:
                yield number, self._parse(number, encoded, is_whole=line.endswith("\n"))

    def _parse(self, number: int, line: bytes, *, is_whole: bool) -> object:
        try:
            return jsontext.load(line, "It", is_one_line=True)
        except Invalid as fault:
            advice = "Each line must hold one record." if is_whole else "Was the file cut short?"
            raise self._at(number, f"{fault.message} {advice}") from None

    def _at(self, number: int, cause: str) -> Misconfigured:
        return Misconfigured(f"Line {number} of {self.name}: {cause}")
