"""Picks fields out of JSON with SQLite's parser.

A large document so stays outside Python, and a number keeps its spelling, however long it is.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import product

from relay.base.bodies import Body
from relay.base.conditions import MAX_CONDITION, NotText, Path, Value, is_number
from relay.store.database import Database, Row

AT_ONCE = 90  # look-ups, since a statement has at most 100 parameters and 100 columns

# A value is cut once it is longer than any condition can be. It is cut as a blob, because SQLite's
# `substr` of a text stops at a NUL.
_LONGEST = 4 * MAX_CONDITION  # bytes
_COLUMN = f"""
    CASE json_type(document, ?{{0}})
    WHEN 'null' THEN {NotText.NULL:d}
    WHEN 'object' THEN {NotText.CONTAINER:d} WHEN 'array' THEN {NotText.CONTAINER:d}
    WHEN 'text'
      THEN coalesce(CAST(substr(CAST(document ->> ?{{0}} AS BLOB), 1, {_LONGEST}) AS TEXT), '')
    ELSE substr(document -> ?{{0}}, 1, {_LONGEST}) END"""
_KEY_ESCAPES = {code: f"\\u{code:04x}" for code in (*range(32), ord('"'))} | {ord("\\"): "\\\\"}

LookUp = tuple[Path, str]  # a path, and one way to spell it for SQLite


def look_ups_for(paths: Iterable[Path]) -> list[LookUp]:
    return [(path, spelling) for path in dict.fromkeys(paths) for spelling in _spellings(path)]


@lru_cache(maxsize=512)
def _spellings(path: Path) -> list[str]:
    """A number in a path can be an object's key or a list's index, so each way is spelled out.

    At most one of the spellings can find a value in a given document.
    """

    def steps(key: str) -> list[str]:
        as_key = f'."{key.translate(_KEY_ESCAPES)}"'
        return [as_key, f"[{key}]"] if is_number(key) else [as_key]

    return [f"${''.join(each)}" for each in product(*map(steps, path))]


def select(columns: str, rows: str, first_parameter: int, count: int) -> str:
    """A statement that picks fields out of the column `raw` of the query `rows`.

    Each row has `columns`, then whether `raw` is JSON, and then the values of `count` look-ups.
    Their spellings are the parameters from `first_parameter` on.
    """
    picked = "".join(f", {_COLUMN.format(first_parameter + n)}" for n in range(count))
    # With an OFFSET, SQLite works a subquery's column out once, and not again for each use.
    once = "LIMIT -1 OFFSET 0"
    without_mark = "ltrim(CAST(raw AS TEXT), char(65279))"  # That is the byte order mark.
    texts = f"SELECT {columns}, {without_mark} AS text FROM ({rows}) {once}"
    documents = f"SELECT {columns}, iif(json_valid(text), text, NULL) AS document FROM ({texts})"
    return f"SELECT {columns}, document IS NOT NULL{picked} FROM ({documents} {once})"


def fields_in(row: Row, look_ups: Sequence[LookUp]) -> dict[Path, Value]:
    fields: dict[Path, Value] = {}
    for (path, _), found in zip(look_ups, row, strict=True):
        if fields.get(path) is None:
            fields[path] = NotText(found) if isinstance(found, int) else found
    return fields


def fields_of(db: Database, document: Body, look_ups: Sequence[LookUp]) -> dict[Path, Value]:
    """It reads no row. What is not JSON has no fields."""
    found: list[object] = []
    for start in range(0, len(look_ups), AT_ONCE):
        spellings = [spelling for _, spelling in look_ups[start : start + AT_ONCE]]
        sql = select("0", "SELECT ?1 AS raw", 2, len(spellings))
        [(_, _is_json, *values)] = db.query(sql, document.native, *spellings)
        found += values
    return fields_in(found, look_ups)
