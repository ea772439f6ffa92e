"""The part of a filter that looks inside an event: `q` and `where`. This does no I/O."""

import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from relay.base.conditions import Condition, Path, Value, parse_condition

_QUOTES = "\"'\u201c\u201d\u201e\u2018\u2019\u201a\u00ab\u00bb"


class Excerpt(NamedTuple):
    """What has been read of one event, for some filters to judge."""

    id: int
    size: int  # of all that had to be read for it, in bytes
    text: str | None  # what `q` searches, folded
    fields: Mapping[Path, Value]
    is_erased: bool  # its payload

    def suffices_for(self, content: "Content") -> bool:
        has_text = self.text is not None or not content.words
        return has_text and all(each.path in self.fields for each in content.where)


class Content(NamedTuple):
    words: tuple[str, ...] = ()
    where: tuple[Condition, ...] = ()
    sees_payloads: bool = False  # Otherwise no hook's event matches a `where`.

    @classmethod
    def of(cls, q: str | None, where: Iterable[Condition] | None) -> "Content | None":
        content = cls(words_in(q or ""), tuple(where or ()))
        return content if content.words or content.where else None

    @property
    def shuns_hooks(self) -> bool:
        """Hooks' payloads are not even parsed for it, or the time taken would reveal something."""
        return bool(self.where) and not self.sees_payloads

    def accepts(self, event: Excerpt) -> bool:
        if self.where and event.is_erased:
            return False
        return all(word in (event.text or "") for word in self.words) and all(
            each.holds(event.fields[each.path]) for each in self.where
        )

    def as_list(self) -> list[Any]:
        """For JSON."""
        return [self.words, [each.text for each in self.where], self.sees_payloads]

    @classmethod
    def from_list(cls, words: list[str], where: list[str], sees_payloads: bool) -> "Content":
        return cls(tuple(words), tuple(map(parse_condition, where)), sees_payloads)


def words_in(query: str) -> tuple[str, ...]:
    """Quotes around them do not count, unless there is nothing else."""
    typed = folded(query).split()
    return tuple(filter(None, (word.strip(_QUOTES) for word in typed))) or tuple(typed)


def folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    # Turkish has a dotted and a dotless i, and a search for either should find both.
    return unicodedata.normalize("NFKC", text).casefold().replace("i\u0307", "i").replace("ı", "i")
