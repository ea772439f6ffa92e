"""JSON Schemas of what actions return, made from their return types."""

import dataclasses
from collections.abc import Iterator
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from relay.actions.action import Accepted, Action, Created
from relay.actions.hooks import Download
from relay.base.jsontext import Json
from relay.base.records import Event, StoredEvent
from relay.base.times import Time

_PLAIN: dict[object, Json] = {
    str: {"type": "string"},
    int: {"type": "integer"},
    float: {"type": "number"},
    bool: {"type": "boolean"},
    Time: {"type": "string", "format": "date-time"},
}
STATUS_OF_WRAPPER: dict[object, int] = {Created: 201, Accepted: 202}

BYTES = {"type": "string", "format": "binary"}
FAILURE = {
    "type": "object",
    "properties": {
        **dict.fromkeys(("error", "message", "field"), _PLAIN[str]),
        "retry_after_ms": _PLAIN[int],
    },
    "required": ["error", "message"],
}


def answers(action: Action[object]) -> Iterator[tuple[int, Json | None]]:
    """Each status that an action can succeed with, and the schema of its result."""
    for returned in _choices(get_type_hints(action.work)["return"]):
        if status := STATUS_OF_WRAPPER.get(get_origin(returned)):
            yield status, schema_of(*get_args(returned))
        elif returned is NoneType:
            yield 204, None
        else:
            yield 200, schema_of(returned)


def schema_of(kind: Any) -> Json:
    origin, arguments = get_origin(kind), get_args(kind)
    choices = _choices(kind)
    if NoneType in choices:
        [schema] = (schema_of(choice) for choice in choices if choice is not NoneType)
        listed = {"enum": [*schema["enum"], None]} if "enum" in schema else {}
        return {**schema, "type": [schema["type"], "null"], **listed}
    if origin is list:
        return {"type": "array", "items": schema_of(*arguments)}
    if origin is dict:
        _, value_type = arguments
        values = True if value_type is Any else schema_of(value_type)
        return {"type": "object", "additionalProperties": values}
    if origin is Literal or (isinstance(kind, type) and issubclass(kind, Enum)):
        return {"type": "string", "enum": [str(value) for value in arguments or kind]}
    if kind is Download:
        return BYTES
    if kind is StoredEvent:
        return schema_of(Event)
    if dataclasses.is_dataclass(kind):
        properties = {name: schema_of(hint) for name, hint in get_type_hints(kind).items()}
        return {"type": "object", "properties": properties, "required": list(properties)}
    return _PLAIN[kind]


def _choices(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
