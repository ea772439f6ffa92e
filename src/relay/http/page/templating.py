"""The templates, and what they may call. Everything that they print is escaped."""

import json
import re
from collections.abc import Iterable
from io import StringIO
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import DictLoader, Environment, StrictUndefined

from relay import __version__
from relay.base.logs import Count, kinds_above
from relay.base.times import format_duration
from relay.store.directory import KindCount

HUES = 8  # as in page.css and live.js
ROOM_TO_INDENT = 64_000  # characters
DEEPEST_INDENT = 12

_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.?)*+"?|\{}|\[]|[][{},:]|[^][{},:"\s][^][{},:"\n]*', re.S)


def url(path: str, /, **parameters: object) -> str:
    given = {name: value for name, value in parameters.items() if value not in (None, "")}
    separator = "&" if "?" in path else "?"
    return f"{path}{separator}{urlencode(given)}" if given else path


def at_least(number: int, more: bool = False) -> str:
    return str(Count(number, more))


def counted(number: int, noun: str, more: bool = False) -> str:
    plural = f"{noun[:-1]}ies" if re.search("[^aeiou]y$", noun) else f"{noun}s"
    return f"{at_least(number, more)} {noun if number == 1 and not more else plural}"


def indented(text: str) -> str:
    """JSON, or the start of it. Only spaces change, so each number stays as written.

    Indenting can make deeply nested JSON many times as long, and such a text is left as it is.
    """
    spaced_out, depth, longest = StringIO(), 0, max(ROOM_TO_INDENT, 3 * len(text))
    for token in _JSON_TOKEN.findall(text):
        depth += (token in ("{", "[")) - (token in ("}", "]"))
        line = "\n" + "  " * min(depth, DEEPEST_INDENT)
        spaced = {"{": "{" + line, "[": "[" + line, ",": "," + line, ":": ": "}
        spaced_out.write(line + token if token in ("}", "]") else spaced.get(token, token))
        if spaced_out.tell() > longest:
            return text
    return spaced_out.getvalue()


def _nested(kinds: Iterable[KindCount]) -> list[tuple[int, KindCount]]:
    """Each kind follows those that it is under, with how many of them are shown."""
    ordered = sorted(kinds, key=lambda each: each.kind.split("."))
    shown = {each.kind for each in ordered}
    return [(len(shown.intersection(kinds_above(each.kind))) - 1, each) for each in ordered]


templates = Environment(
    loader=DictLoader(
        {
            path.name: path.read_text(encoding="utf-8")
            for path in (Path(__file__).parent / "templates").glob("*.html")
        }
    ),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals.update(url=url, zip=zip, version=__version__)
templates.filters.update(
    hue=lambda source: sum(map(ord, source)) % HUES,
    thousands="{:,}".format,
    counted=counted,
    at_least=at_least,
    duration=format_duration,
    around_marks=re.compile(r"(\d{4}-\d\d-\d\dT[\d:.]{12}Z|`[^`]+`)").split,
    pretty=lambda data: indented(json.dumps(data, ensure_ascii=False)),
    nested=_nested,
)
# Now, so that a deploy's snapshot holds them. Compiling takes 300 ms, and a request has 10.
for _name in templates.list_templates():
    templates.get_template(_name)
