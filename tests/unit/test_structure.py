"""Rules of the code's shape that no linter knows."""

import inspect
import re
from collections import Counter, defaultdict
from pathlib import Path
from types import NoneType, UnionType
from typing import Union, get_args, get_origin, get_type_hints

import pytest

from relay import actions
from relay.actions.action import Action
from relay.base.errors import Invalid
from relay.http import routes  # noqa: F401  It imports every module of actions.
from tests.support.world import World

ROOT = Path(__file__).parents[2]
WORKER = {path: path.read_text(encoding="utf-8") for path in (ROOT / "src/relay").rglob("*.py")}
ACTIONS = {
    each.name: each
    for module in vars(actions).values()
    if inspect.ismodule(module)
    for each in vars(module).values()
    if isinstance(each, Action)
}
SAMPLES = ("1h", "a", "C0ONE", "1-1", "p-0-0", "0" * 20, "https://a.example", "true", 5, {}, [])
SAMPLES += ("2026-12-30T09:15:00Z",)


def test_each_table_is_written_by_one_module():
    tables = {name for (name,) in World().db.rows("SELECT name FROM sqlite_schema")}
    writers = defaultdict(set)
    for path, text in WORKER.items():
        for table in re.findall(r'(?:INTO|UPDATE|DELETE FROM|db\.update\(") ?(\w+)', text):
            if table in tables and path.name != "schema.py":
                writers[table].add(path.name)
    assert len(writers) > 15
    assert {table: names for table, names in writers.items() if len(names) > 1} == {}


def test_actions_and_routes_run_no_sql():
    above_the_hub = (path for path in WORKER if {"actions", "http"} & set(path.parts))
    assert [
        path.name for path in above_the_hub if re.search(r"db\.(query|execute)", WORKER[path])
    ] == []


@pytest.mark.parametrize("folder", ["src/relay", "client"])
def test_no_two_classes_have_one_name(folder):
    # The blocking client and the one-file client are each documented as `Relay`.
    paths = (
        path for path in (ROOT / folder).rglob("*.py") if not {"sync", "served"} & set(path.parts)
    )
    texts = (path.read_text(encoding="utf-8") for path in paths)
    names = Counter(name for text in texts for name in re.findall(r"(?m)^class ([A-Z]\w*)", text))
    assert [name for name, count in names.items() if count > 1] == []


def a_value_of(field):
    for sample in (*field.schema.get("enum", ()), *SAMPLES):
        try:
            return field.read(sample)
        except (ValueError, Invalid):
            continue
    return field.default


def classes_in(hint):
    choices = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    return tuple(get_origin(choice) or choice for choice in choices)


@pytest.mark.parametrize("name", ACTIONS)
def test_an_actions_fields_are_what_its_parameters_say(name):
    work, fields = ACTIONS[name].work, {field.name: field for field in ACTIONS[name].fields}
    inspect.signature(work).bind("hub", "who", **fields)
    for parameter, hint in get_type_hints(work).items():
        if field := fields.get(parameter):
            can_be_none = not field.required and field.default is None
            assert (NoneType in classes_in(hint)) == can_be_none, parameter
            assert isinstance(a_value_of(field), classes_in(hint)), parameter
