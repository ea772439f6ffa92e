"""The conditions of `where`, such as `sender.type!=Bot`: reading one, and whether it holds."""

import re
from enum import IntEnum
from typing import NamedTuple

MAX_CONDITIONS = 5
MAX_CONDITION = 200  # characters
MAX_NUMBERS = 4  # in a path. Each is looked up both as a place in a list and as a key.

_EXAMPLE = "A right one is ref=refs/heads/main, or sender.type!=Bot"
_CHARACTER = re.compile(r"\\.|.", re.DOTALL)
_NUMBER = re.compile(r"0|[1-9][0-9]{0,8}")
_JOINED = re.compile(r"(,|&&|\|\||\s(and|or)\s).*=", re.IGNORECASE)
_QUOTES = "\"'\u201c\u201d\u2018\u2019"

Path = tuple[str, ...]
# An escaped character keeps its backslash here, so it never equals an operator.
Characters = list[str]


class NotText(IntEnum):
    NULL = 0
    CONTAINER = 1


# What a document has at a path: a string, a number's or a boolean's spelling, or None for nothing.
Value = str | NotText | None


class Choice(NamedTuple):
    text: str
    is_prefix: bool

    def fits(self, value: Value) -> bool:
        if isinstance(value, str):
            return value.startswith(self.text) if self.is_prefix else value == self.text
        if value is NotText.NULL:
            return self == ("null", False)
        return value is NotText.CONTAINER and self == ("", True)


class Condition(NamedTuple):
    text: str  # as it was typed, less the spaces that do not count
    path: Path
    is_negated: bool
    choices: tuple[Choice, ...]

    def holds(self, value: Value) -> bool:
        return any(choice.fits(value) for choice in self.choices) != self.is_negated


def is_number(key: str) -> bool:
    return bool(_NUMBER.fullmatch(key))


def parse_condition(typed: str) -> Condition:
    """Raises ValueError, with words that can follow "where"."""
    try:
        return _parse(_CHARACTER.findall(typed))
    except ValueError as fault:
        shown = "".join(each if each.isprintable() else " " for each in typed).strip()
        raise ValueError(f"cannot be `{shown}`, since {fault}. {_EXAMPLE}") from None


def _parse(characters: Characters) -> Condition:
    if "\\" in characters:
        raise ValueError("it ends with a backslash")
    if "=" not in characters:
        raise ValueError("it has neither = nor !=")
    at = characters.index("=")
    field, after = _trimmed(characters[:at]), _trimmed(characters[at + 1 :])
    if is_negated := field[-1:] == ["!"]:
        field = _trimmed(field[:-1])
    if after[:1] == ["="] or field[-1:] in (["<"], [">"], ["~"], ["!"]):
        raise ValueError("the only operators are = and !=")
    values = [_trimmed(each) for each in _split(after, ",")]
    if _JOINED.search("".join(each if len(each) == 1 else "_" for each in after)):
        raise ValueError("it looks like two conditions. Give each by itself, or write \\= for =")
    text = "".join(field) + ("!=" if is_negated else "=") + ",".join(map("".join, values))
    return Condition(text, _path(field), is_negated, tuple(map(_choice, values)))


def _path(field: Characters) -> Path:
    keys = _split(field, ".")
    if not all(keys):
        raise ValueError("the field's name, or a part of it between dots, is empty")
    if "[" in field or ["*"] in keys or keys[0] == ["$"]:
        raise ValueError("a field is only names and numbers with dots between, as in commits.0.id")
    _refuse_quotes(field)
    path = tuple(map(_plain, keys))
    if sum(map(is_number, path)) > MAX_NUMBERS:
        raise ValueError(f"a field may have at most {MAX_NUMBERS} numbers")
    return path


def _choice(value: Characters) -> Choice:
    if not value:  # It is mostly an unset variable, and a wait for it would never end.
        raise ValueError("a value is empty")
    _refuse_quotes(value)
    is_prefix = value[-1] == "*"
    return Choice(_plain(value[:-1] if is_prefix else value), is_prefix)


def _refuse_quotes(characters: Characters) -> None:
    if characters[0] in _QUOTES:
        raise ValueError("it needs no quotes. Put a backslash before one that is meant")


def _split(characters: Characters, separator: str) -> list[Characters]:
    parts: list[Characters] = [[]]
    for character in characters:
        if character == separator:
            parts.append([])
        else:
            parts[-1].append(character)
    return parts


def _trimmed(characters: Characters) -> Characters:
    kept = [at for at, character in enumerate(characters) if not character.isspace()]
    return characters[kept[0] : kept[-1] + 1] if kept else []


def _plain(characters: Characters) -> str:
    return "".join(character[-1] for character in characters)
