"""An action's input, declared once: the same fields validate it and describe it in a schema."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from relay.base.errors import Invalid
from relay.base.jsontext import Json
from relay.base.limits import DEFAULT_PAGE, MAX_PAGE
from relay.base.times import parse_moment

# The largest that JavaScript holds exactly, and so the largest that a caller may send.
MAX_SAFE_INTEGER = 2**53 - 1
# The largest that may reach SQL. Pyodide before 314.0.8 turns the next one into a BigInt, which
# the object's SQLite refuses.
MAX_INTEGER = MAX_SAFE_INTEGER - 1

Moment = Callable[[int], int]  # turns the time now into the time that was meant

_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


@dataclass(frozen=True)
class Field:
    name: str
    schema: Json
    # Raises ValueError, with words that can follow the field's name.
    read: Callable[[object], object]
    required: bool = True
    default: object = None

    def optional(self, default: object = None) -> "Field":
        schema = self.schema if default is None else {**self.schema, "default": default}
        return replace(self, schema=schema, required=False, default=default)

    def about(self, description: str) -> "Field":
        return replace(self, schema={**self.schema, "description": description})


def read_fields(fields: Sequence[Field], given: Mapping[str, object]) -> dict[str, Any]:
    """Null counts as absent, and a name that is not declared is refused."""
    known = [field.name for field in fields]
    for name in given:
        if name not in known:
            raise unknown_field(name, known)
    return {field.name: _read_field(field, given.get(field.name)) for field in fields}


def unknown_field(name: str, known: Sequence[str]) -> Invalid:
    shown = _CONTROL.sub("\ufffd", _SURROGATE.sub("\ufffd", name[:64]))
    choices = f"The fields are {', '.join(known)}." if known else "There are none."
    return Invalid(f"{shown} is not a field here. {choices}", field=shown)


def _read_field(field: Field, value: object) -> object:
    if value is None:
        if field.required:
            raise Invalid(f"{field.name} is required.", field=field.name)
        return field.default
    try:
        return field.read(value)
    except ValueError as reason:
        raise Invalid(f"{field.name} {reason}.", field=field.name) from None


def object_schema(fields: Iterable[Field]) -> Json:
    fields = list(fields)
    return {
        "type": "object",
        "properties": {field.name: field.schema for field in fields},
        "required": [field.name for field in fields if field.required],
        "additionalProperties": False,
    }


def text(name: str, longest: int, then: Callable[[str], object] = str, **schema: object) -> Field:
    def read(value: object) -> object:
        if not isinstance(value, str):
            raise ValueError("must be a string")
        if not 1 <= len(value) <= longest:
            raise ValueError(f"must have 1 to {longest} characters, not {len(value)}")
        if _SURROGATE.search(value):
            raise ValueError("holds half of a surrogate pair, which is not text")
        return then(value)

    return Field(name, {"type": "string", "minLength": 1, "maxLength": longest, **schema}, read)


def line(name: str, longest: int) -> Field:
    def check(value: str) -> str:
        if found := _CONTROL.search(value):
            code = f"U+{ord(found[0]):04X}"
            raise ValueError(f"must be one line without control characters, but holds {code}")
        if value.isspace():
            raise ValueError("must not be blank")
        return value

    return text(name, longest, check)


def matching(name: str, longest: int, pattern: str, rule: str) -> Field:
    compiled = re.compile(pattern)

    def check(value: str) -> str:
        if not compiled.fullmatch(value):
            raise ValueError(f"must be {rule}")
        return value

    return text(name, longest, check, pattern=f"^{pattern}$")


def choice(name: str, *choices: str) -> Field:
    def read(value: object) -> object:
        if value not in choices:
            raise ValueError(f"must be one of {', '.join(choices)}")
        return value

    return Field(name, {"type": "string", "enum": list(choices)}, read)


def several(one: Field, most: int = 50, *, least: int = 1) -> Field:
    """A set of `one`: with commas in a query, and that or a list in JSON."""

    def read(value: object) -> frozenset[object]:
        items = (
            [part.strip() for part in value.split(",") if part.strip()]
            if isinstance(value, str)
            else value
        )
        if not isinstance(items, list) or not least <= len(items) <= most:
            raise ValueError(f"must have {least} to {most} values")
        return frozenset(map(one.read, items))

    # Only a set that may be empty needs to be a list.
    schema: Json = {"type": "string"} if least else {"type": "array", "items": one.schema}
    return Field(one.name, schema, read)


def flag(name: str) -> Field:
    def read(value: object) -> bool:
        spelled = str(value).strip().lower()
        if spelled not in ("true", "false", "1", "0"):
            raise ValueError("must be true or false")
        return spelled in ("true", "1")

    return Field(name, {"type": "boolean"}, read)


def moment(name: str) -> Field:
    return text(name, 64, parse_moment)


def whole(name: str, low: int = 0, high: int = MAX_SAFE_INTEGER) -> Field:
    """Also reads digits in a string: queries have nothing else, and MCP clients send them."""

    def read(value: object) -> int:
        spelled = isinstance(value, str) and re.fullmatch(r"\s*[0-9]{1,16}\s*", value, re.ASCII)
        if isinstance(value, str | float) and (spelled or _is_whole_float(value)):
            value = int(value)
        if type(value) is not int or not low <= value <= high:
            raise ValueError(f"must be a whole number from {low} to {high}")
        return min(value, MAX_INTEGER)

    return Field(name, {"type": "integer", "minimum": low, "maximum": high}, read)


def _is_whole_float(value: object) -> bool:
    return isinstance(value, float) and value.is_integer()


LIMIT = whole("limit", 1, MAX_PAGE).optional(DEFAULT_PAGE).about("How many to return at most.")
