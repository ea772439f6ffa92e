"""Reading a condition, and that SQLite finds in JSON what plain Python does."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relay.base.bodies import SmallBody
from relay.base.conditions import parse_condition
from relay.base.content import words_in
from relay.store import json_fields
from relay.store.database import Database
from tests.support.sqlite import Sqlite


@pytest.mark.parametrize(
    "typed",
    ["a.b != x, y*", " a.b!=x ,y* ", "\ta.b\u00a0!=  x,\ty*\r\n"],
)
def test_spaces_around_the_operator_and_commas_do_not_count(typed):
    assert parse_condition(typed) == parse_condition("a.b!=x,y*")


MALFORMED = {
    "a==b": "the only operators are = and !=",
    "a!==b": "the only operators",
    "a = = b": "the only operators",
    "a>=3": "the only operators",
    "a~=b": "the only operators",
    "a>3": "neither = nor !=",
    "a:b": "neither = nor !=",
    "a=b,c=d": "two conditions",
    "a=b AND c!=d": "two conditions",
    "a=b&&c=d": "two conditions",
    "=b": "is empty",
    ".a=b": "is empty",
    "a..b=c": "is empty",
    "a=": "a value is empty",
    "a=b,": "a value is empty",
    "a=b\\": "ends with a backslash",
    'a="b"': "needs no quotes",
    "a=\u201cb\u201d": "needs no quotes",
    "'a=b'": "needs no quotes",
    "commits[0].id=b": "as in commits.0.id",
    "commits.*.id=b": "as in commits.0.id",
    "$.a=b": "as in commits.0.id",
    "0.1.2.3.4=b": "at most 4 numbers",
}


@pytest.mark.parametrize("typed", MALFORMED)
def test_a_malformed_condition_is_told_why_and_shown_a_right_one(typed):
    with pytest.raises(ValueError, match=re.escape(MALFORMED[typed])) as fault:
        parse_condition(typed)
    assert typed in str(fault.value)
    assert "ref=refs/heads/main" in str(fault.value)


@pytest.mark.parametrize("typed", ['"Disk full"', "\u201cdisk full\u201d", "'disk' ' full '"])
def test_quotes_around_words_do_not_count(typed):
    assert words_in(typed) == ("disk", "full")


# An older SQLite than the runtime's cannot find a key with a quote. The endpoints' tests try one.
KEYS = st.sampled_from(["a", "0", "1", "01", "a.b", "é", "a b", "[0]", "*", "=", "\\", "$"])
TEXTS = st.text('ab*,= \\"é🙂', min_size=1, max_size=3)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-9, 9) | TEXTS
DOCUMENTS = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=8
)


def leaves(value, path=()):
    items = dict(enumerate(value)) if isinstance(value, list) else value
    if not isinstance(items, dict):
        yield path, value if isinstance(value, str) else json.dumps(value)
        return
    for key, item in items.items():
        yield from leaves(item, (*path, str(key)))


def escaped(text):
    return re.sub(r"(\W)", r"\\\1", text)


@given(st.dictionaries(KEYS, DOCUMENTS, min_size=1), st.lists(KEYS, min_size=1, max_size=2), TEXTS)
def test_a_condition_holds_just_where_the_document_has_that_text(document, other_path, other_text):
    db, body = Database(Sqlite()), SmallBody(json.dumps(document, ensure_ascii=False).encode())
    found = {path: text for path, text in leaves(document) if len(path) <= 4}
    tried = [*found.items(), *((path, other_text) for path in (*found, tuple(other_path)))]
    for path, text in tried:
        for operator in ("=", "!="):
            condition = parse_condition(".".join(map(escaped, path)) + operator + escaped(text))
            assert parse_condition(condition.text) == condition
            fields = json_fields.fields_of(db, body, json_fields.look_ups_for([condition.path]))
            assert condition.holds(fields[path]) == ((found.get(path) == text) == (operator == "="))
