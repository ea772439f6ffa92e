"""Records in groups that one call can carry."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from relay.base.limits import MAX_IMPORT_BYTES, MAX_IMPORT_RECORDS, MAX_IMPORT_VALUES

_OVERHEAD = 256  # bytes, or values, that a call needs beside its records


class Size(NamedTuple):
    """The size of one call, by the three measures that the relay limits."""

    records: int = 0
    bytes: int = _OVERHEAD
    values: int = _OVERHEAD  # JSON values, which are estimated from the commas and brackets

    def plus(self, record: object) -> "Size":
        text = json.dumps(record, allow_nan=False) + ", "
        values = text.count(",") + text.count("[")
        return Size(self.records + 1, self.bytes + len(text), self.values + values)

    @property
    def fits(self) -> bool:
        return (
            self.records <= MAX_IMPORT_RECORDS
            and self.bytes <= MAX_IMPORT_BYTES
            and self.values <= MAX_IMPORT_VALUES
        )


def batches(records: Iterable[object]) -> Iterator[list[object]]:
    batch: list[object] = []
    size = Size()
    for record in records:
        size = size.plus(record)
        if not size.fits:
            yield batch
            batch, size = [], Size().plus(record)
        batch.append(record)
    if batch:
        yield batch
