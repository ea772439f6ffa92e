"""How bells are packed into rows. Storing a bell is one write, and erasing many is one more.

A slice is the row for 100 consecutive seqs. Its columns are:

- `id`, which is any of those seqs divided by 100.
- `lines`, one for each bell that is left: its seq, arrival, channel, kind, key and JSON, with tabs
  between them. None of those can hold a tab or a line end.
- `newest`, the latest `Bell.stamp` in this slice or before it. It never falls as `id`
  rises, so the search for a repeat stops at the first slice that is too old, and needs no index.
- `erased`, in the first slice only: the last erased seq of each kind, as JSON. That slice stays
  when it is empty, so that no seq is ever given out twice.
"""

import json
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from relay.base import jsontext
from relay.base.logs import Entry
from relay.base.records import EDIT, Bell
from relay.store.database import Database

SLICE = 100

# A bell as it is stored: seq, arrival, channel, kind, key and JSON.
Line = list[str]


class Oldest(NamedTuple):
    last_erased: dict[str, int]  # by kind
    at: int | None  # when the first bell that is still stored arrived

    @property
    def erased_through(self) -> int:
        return max(self.last_erased.values(), default=0)


class Latest(NamedTuple):
    seq: int
    at: int
    newest: int


class Slices:
    def __init__(self, db: Database) -> None:
        self._db = db

    def oldest(self) -> Oldest:
        # The cast reads the digits that follow the first tab.
        rows = self._db.query(
            """SELECT erased, CAST(substr(lines, instr(lines, char(9)) + 1, 20) AS INTEGER)
               FROM bell_slices ORDER BY id LIMIT 1"""
        )
        return Oldest(json.loads(rows[0][0]), rows[0][1] or None) if rows else Oldest({}, None)

    def latest(self) -> Latest:
        rows = self._db.query(
            "SELECT newest, erased, lines FROM bell_slices ORDER BY id DESC LIMIT 1"
        )
        newest, erased, lines = rows[0] if rows else (0, "{}", "")
        if not lines:
            return Latest(Oldest(json.loads(erased), None).erased_through, 0, 0)
        seq, at, *_ = _last_line(lines[:-1])
        return Latest(int(seq), int(at), newest)

    def append(self, entry: Entry, bell: Bell, newest: int) -> None:
        line = f"{entry.seq}\t{entry.at}\t{bell.channel}\t{bell.kind}\t{bell.key}\t{bell.json}\n"
        self._db.execute(
            """INSERT INTO bell_slices (id, newest, lines) VALUES (?1, ?2, ?3)
               ON CONFLICT (id) DO UPDATE SET newest = ?2, lines = lines || ?3""",
            *(entry.seq // SLICE, newest, line),
        )

    def arrival(self, bell: Bell, since: int) -> int | None:
        """When this bell last arrived. It looks only in slices with a stamp of `since` or later."""
        names = f"\t{bell.channel}\t{bell.kind}\t{bell.key}\t"
        if bell.kind == EDIT and bell.key.count(" ") == 2:
            names += bell.json  # Its key gives only the second, which two edits can share.
        rows = self._db.query(
            """SELECT iif(newest < ?1, '', lines) FROM bell_slices
               WHERE newest < ?1 OR instr(lines, ?2) ORDER BY id DESC LIMIT 1""",
            *(since, names),
        )
        if not (before := rows[0][0].rpartition(names)[0] if rows else ""):
            return None
        _, at = _last_line(before)
        return int(at)

    def lines(self, after: int, through: int, at_once: int = 10 * SLICE) -> Iterator[Line]:
        return chain.from_iterable(self.each_slice(after, through, at_once))

    def each_slice(self, after: int, through: int, at_once: int) -> Iterator[list[Line]]:
        """In order. It reads the slices for about `at_once` bells at a time."""
        while after < through:
            last_id = min(through, after + at_once) // SLICE
            for (text,) in self._db.query(
                """SELECT lines FROM bell_slices
                   WHERE id BETWEEN ? AND ? AND lines != '' ORDER BY id""",
                *((after + 1) // SLICE, last_id),
            ):
                yield _lines_between(text, after, through)
            after = (last_id + 1) * SLICE - 1

    def erase_through(self, seq: int) -> None:
        """Call it in a transaction."""
        oldest, first_id = self.oldest(), (seq + 1) // SLICE
        last_erased, left = dict(oldest.last_erased), []
        for line in self.lines(oldest.erased_through, (first_id + 1) * SLICE - 1):
            own_seq, _, _, kind, *_ = line
            if int(own_seq) <= seq:
                last_erased[kind] = int(own_seq)
            else:
                left.append("\t".join(line) + "\n")
        self._db.execute("DELETE FROM bell_slices WHERE id < ?", first_id)
        self._db.execute(
            """INSERT INTO bell_slices (id, newest, erased, lines) VALUES (?1, 0, ?2, ?3)
               ON CONFLICT (id) DO UPDATE SET newest = iif(?3 = '', 0, newest), erased = ?2,
                                              lines = ?3""",
            *(first_id, jsontext.dump(last_erased), "".join(left)),
        )


def _last_line(text: str) -> Line:
    return text.rpartition("\n")[2].split("\t")


def _lines_between(text: str, after: int, through: int) -> list[Line]:
    """Seqs have no holes, so the first one in a slice says where the others are."""
    first = int(text[: text.index("\t")])
    start, end = (max(0, seq + 1 - first) for seq in (after, through))
    return [line.split("\t") for line in text[:-1].split("\n")[start:end]]
