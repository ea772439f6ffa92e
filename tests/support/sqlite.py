"""`sqlite3`, made as awkward as the object's SQLite, and counting rows much as that does."""

import re
import sqlite3
from functools import cache
from typing import NamedTuple

from relay.base.bodies import SmallBody
from relay.store.database import SqlError

QUOTA = "Exceeded allowed rows written in Durable Objects free tier."
STEPS_PER_ROW = 20  # sqlite3 counts no rows read, so they are estimated from its steps
_FORBIDDEN = re.compile(r"(?i)\s*(BEGIN|COMMIT|SAVEPOINT|PRAGMA user_version)")


def _as_bound(value):
    if type(value) is int:
        assert abs(value) < 2**53 - 1, "it would be a BigInt"
        return float(value)
    assert value is None or type(value) in (str, bytes), value
    return value


class Sqlite:
    def __init__(self, path=":memory:", steps_per_row=STEPS_PER_ROW):
        self.connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        self.connection.text_factory = lambda text: text.decode(errors="replace")
        for limit, value in (
            (sqlite3.SQLITE_LIMIT_LIKE_PATTERN_LENGTH, 50),
            (sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 100),
            (sqlite3.SQLITE_LIMIT_SQL_LENGTH, 100_000),
            (sqlite3.SQLITE_LIMIT_COMPOUND_SELECT, 5),
            (sqlite3.SQLITE_LIMIT_LENGTH, 2_000_000),
            (sqlite3.SQLITE_LIMIT_COLUMN, 100),
            (sqlite3.SQLITE_LIMIT_EXPR_DEPTH, 100),
        ):
            self.connection.setlimit(limit, value)
        self.connection.set_progress_handler(self._count_a_row, steps_per_row)
        self.fail_on = None  # Statements that match this pattern fail, with `failure`.
        self.failure = QUOTA
        self.statements = {}
        self.rows_read = self.rows_written = 0
        self._index_entries = cache(self._index_entries)

    def __del__(self):
        self.connection.close()

    def dump(self):
        return "\n".join(self.connection.iterdump())

    def _count_a_row(self):
        self.rows_read += 1

    def query(self, sql, parameters):
        assert sql.lstrip().startswith(("SELECT", "WITH")), "only `execute` counts what is written"
        before = self.rows_read
        rows = self._run(sql, parameters)
        self.rows_read = max(self.rows_read, before + len(rows))
        return rows, self.rows_read - before

    def execute(self, sql, parameters):
        read, written = self.rows_read, self.rows_written
        for statement in statements_in(sql):
            changes = self.connection.total_changes
            self._run(statement, parameters)
            if changed := self.connection.total_changes - changes:
                self.rows_written += changed * (1 + self._index_entries(statement))
        return self.rows_read - read, self.rows_written - written

    def blob(self, sql, parameters):
        return SmallBody(self.query(sql, parameters)[0][0][0])

    def _run(self, sql, parameters):
        if self.fail_on is not None and re.search(self.fail_on, sql):
            raise SqlError(self.failure)
        assert sql in self.statements or not _FORBIDDEN.match(sql), sql
        bound = self.statements[sql] = list(map(_as_bound, parameters))
        return self.connection.execute(sql, bound).fetchall()

    def _index_entries(self, sql):
        """How many it writes for each row. A partial index is counted as if it applied."""
        program = self.connection.execute(f"EXPLAIN {sql}", self.statements[sql]).fetchall()
        indexes = self.rows("SELECT rootpage FROM sqlite_schema WHERE type = 'index'")
        opened = {step[2] for step in program if step[1] == "OpenWrite" and (step[3],) in indexes}
        return len({step[2] for step in program if step[1] == "IdxInsert"} & opened)

    def transaction(self, work):
        self.connection.execute("BEGIN")
        with self.connection:
            work()

    def size(self):
        pages = "page_count - freelist_count) * page_size"
        tables = "pragma_page_count, pragma_freelist_count, pragma_page_size"
        return self.rows(f"SELECT ({pages} FROM {tables}")[0][0]

    def rows(self, sql, *parameters):
        """For tests to look, and to meddle."""
        before = self.rows_read
        rows = self.connection.execute(sql, parameters).fetchall()
        self.rows_read = before
        return rows


@cache
def statements_in(script):
    statements = [""]
    for line in script.splitlines(keepends=True):
        statements[-1] += line
        if sqlite3.complete_statement(statements[-1]):
            statements.append("")
    return [statement for statement in statements if statement.strip()]


class StoredBell(NamedTuple):
    seq: int
    at: int
    key: str


def stored_bells(rows, last=-1):
    """What is in storage, whether or not it is still served. `rows` runs a query."""
    slices = rows(f"SELECT lines FROM bell_slices ORDER BY id DESC LIMIT {last}")
    lines = (line.split("\t") for (text,) in reversed(slices) for line in text.splitlines())
    return [StoredBell(int(seq), int(at), key) for seq, at, _, _, key, _ in lines]
