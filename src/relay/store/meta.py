"""The `meta` table, which has one row. Each of its columns has one owner, who claims it.

The row is read once in each life of the object, however many owners there are.
"""

from typing import Any

from relay.store.database import Database, Value

_COLUMNS = (
    *("epoch", "key_epoch", "deployed_version", "usage", "slack_rate_limited_at"),
    *("last_event", "deletions", "pruned_through", "restoration", "counted_through"),
    *("alerts", "weighed_through", "last_delivery", "monitors", "slack_notes"),
)


class Meta:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._row: dict[str, Any] = {}
        self._unclaimed = set(_COLUMNS)
        db.on_rollback(self._row.clear)

    def claim(self, *names: str) -> "Columns":
        for name in names:
            self._unclaimed.remove(name)
        return Columns(self, names)

    def row(self) -> dict[str, Any]:
        if not self._row:
            [values] = self._db.query(f"SELECT {', '.join(_COLUMNS)} FROM meta")
            self._row.update(zip(_COLUMNS, values, strict=True))
        return self._row

    def update(self, values: dict[str, Value]) -> None:
        row, assignments = self.row(), ", ".join(f"{name} = ?" for name in values)
        self._db.execute(f"UPDATE meta SET {assignments}", *values.values())
        row.update(values)


class Columns:
    """One owner's part of the row."""

    def __init__(self, meta: Meta, names: tuple[str, ...]) -> None:
        self._meta = meta
        self._names = frozenset(names)

    def __getitem__(self, name: str) -> Any:
        assert name in self._names
        return self._meta.row()[name]

    def set(self, **values: Value) -> None:
        assert self._names.issuperset(values)
        self._meta.update(values)
