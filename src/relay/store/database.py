"""SQL, metered. It runs on the object's SQLite when deployed, and on `sqlite3` in unit tests.

Integers arrive in the object's SQLite as REAL. Columns are STRICT, which turns them back, but a
statement must do no integer arithmetic or text conversion on a parameter.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from relay.base.bodies import Body, Native
from relay.base.errors import Failure, Internal, Unavailable, log
from relay.store.tabs import current_tab

T = TypeVar("T")
Value = str | int | None | Native
Row = Sequence[Any]

# A scan is charged one row for this many bytes, since a large row takes longer than a small one.
BYTES_PER_ROW = 4096

_OUR_MISTAKE = re.compile(r"SQLITE_(ERROR|CONSTRAINT|MISMATCH|TOOBIG|RANGE|AUTH)|TypeError")


class SqlError(Exception):
    """In the runtime's own words, which quote no parameter."""


class Sqlite(Protocol):
    """Each method raises SqlError."""

    def query(self, sql: str, parameters: Sequence[Value]) -> tuple[Sequence[Row], int]:
        """A statement that writes nothing. Returns its rows, and how many it read."""

    def execute(self, sql: str, parameters: Sequence[Value]) -> tuple[int, int]:
        """Returns the rows read and written. Without parameters, `sql` may be a script.

        Only the last parameter may be bytes.
        """

    def blob(self, sql: str, parameters: Sequence[Value]) -> Body:
        """The one value of a query's one row."""

    def transaction(self, work: Callable[[], object]) -> None: ...

    def size(self) -> int:
        """In bytes."""


class Database:
    def __init__(self, sqlite: Sqlite) -> None:
        self._sqlite = sqlite
        self._on_commit: list[Callable[[], object]] | None = None
        self._on_rollback: list[Callable[[], object]] = []
        self._has_written = False  # in this transaction
        self._before_commit: dict[Callable[[], object], None] = {}
        self.rows_read = 0  # in this life of the object, for work that bounds its own reading
        self.write_failed = False  # until a row is written again

    def query(self, sql: str, *parameters: Value) -> Sequence[Row]:
        try:
            rows, read = self._sqlite.query(sql, parameters)
        except SqlError as error:
            raise _explain(error) from None
        self._count_read(read)
        return rows

    def blob(self, sql: str, *parameters: Value) -> Body:
        try:
            body = self._sqlite.blob(sql, parameters)
        except SqlError as error:
            raise _explain(error) from None
        self._count_read(1)
        return body

    def execute(self, sql: str, *parameters: Value) -> bool:
        """Says whether a row changed, which is far cheaper than RETURNING."""
        try:
            read, written = self._sqlite.execute(sql, parameters)
        except SqlError as error:
            self.write_failed = True
            raise _explain(error) from None
        self._count_read(read)
        if written:
            current_tab().written += written
            self.write_failed, self._has_written = False, True
        return written > 0

    def update(
        self, table: str, row_id: int, before: Mapping[str, Value], after: Mapping[str, Value]
    ) -> None:
        """Sets only what changed, since naming an indexed column costs a row."""
        if changed := {name: value for name, value in after.items() if value != before[name]}:
            columns = ", ".join(f"{name} = ?" for name in changed)
            self.execute(f"UPDATE {table} SET {columns} WHERE id = ?", *changed.values(), row_id)

    def count_scanned(self, size: int) -> None:
        self._count_read(size // BYTES_PER_ROW)

    def _count_read(self, rows: int) -> None:
        self.rows_read += rows
        current_tab().read += rows

    @property
    def in_transaction(self) -> bool:
        return self._on_commit is not None

    def transaction(self, work: Callable[[], T]) -> T:
        """All that `work` writes is kept or, if it raises, none. An inner one joins the outer."""
        if self._on_commit is not None:
            return work()
        results: list[T] = []
        changes: list[Callable[[], object]] = []
        self._on_commit, self._has_written = changes, False

        def work_and_finish() -> None:
            results.append(work())
            for finish in self._before_commit:
                finish()

        try:
            self._sqlite.transaction(work_and_finish)
        except Exception as error:
            for forget in self._on_rollback if self._has_written else ():
                forget()
            if isinstance(error, SqlError):
                raise _explain(error) from None
            raise
        finally:
            self._on_commit = None
            self._before_commit.clear()
        for change in changes:
            change()
        return results[0]

    def before_commit(self, write: Callable[[], object]) -> None:
        """Run `write` once at the end of this transaction, however often it is asked for."""
        assert self.in_transaction
        self._before_commit[write], self._has_written = None, True

    def after_commit(self, change: Callable[[], object]) -> None:
        """Memory changes only once storage has, so that a failure leaves the two alike."""
        if self._on_commit is None:
            change()
        else:
            self._on_commit.append(change)

    def on_rollback(self, forget: Callable[[], object]) -> None:
        """For every cache that reading fills. It may have read what was then rolled back."""
        self._on_rollback.append(forget)

    def require_writable(self, *, for_real: bool = False) -> None:
        """Raises if a write would. Only `for_real` notices full storage, and it costs two rows."""
        if not for_real:
            self.execute("DELETE FROM write_probe WHERE false")
            return

        def try_and_undo() -> None:
            self.execute("INSERT INTO write_probe VALUES (zeroblob(32768))")
            self.execute("DELETE FROM write_probe WHERE true")

        self.transaction(try_and_undo)

    def size(self) -> int:
        try:
            return self._sqlite.size()
        except SqlError as error:
            raise _explain(error) from None


def _explain(error: SqlError) -> Failure:
    words = str(error).partition("\n")[0][:200].rstrip(".")
    log.error("Storage failed: %s", words)
    if "Exceeded allowed" in words:
        return Unavailable(
            f"Cloudflare's daily quota is spent ({words}). relay carries on after midnight UTC."
        )
    if "SQLITE_FULL" in words:
        return Unavailable("The relay's storage is full. Make room with `relay events prune`.")
    if _OUR_MISTAKE.search(words):
        return Internal(f"Storage refused one of relay's statements, which is a bug ({words}).")
    return Unavailable(f"Storage failed ({words}). Try again.")
