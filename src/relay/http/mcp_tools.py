"""The tools that MCP offers. Each is one action."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from relay.actions import events, finding, hooks
from relay.actions.action import Action, finished, value_of
from relay.base import jsontext
from relay.base.errors import Failure, Invalid
from relay.base.fields import Field, object_schema
from relay.base.jsontext import Json
from relay.base.records import to_json
from relay.http import schemas
from relay.http.handler import InObject


class Tool(NamedTuple):
    name: str
    action: Action[object]
    writes: bool = False

    def describe(self) -> Json:
        _, output_schema = next(schemas.answers(self.action))
        return {
            "name": self.name,
            "description": self.action.summary,
            "inputSchema": object_schema(self.action.fields),
            "outputSchema": output_schema,
            "annotations": {
                "readOnlyHint": not self.writes,
                "idempotentHint": not self.writes,
                "destructiveHint": False,
                "openWorldHint": False,
            },
        }

    async def run(self, call: InObject, arguments: Mapping[str, object]) -> Json:
        """A failure is a result too, so that the model can read it and try again."""
        hub, who = call.hub, call.who
        try:
            if self.writes:
                hub.rate_limits.spend(who, call.request.address, hub.clock.now, write=True)
            result = value_of(await finished(self.action(hub, who, self._as_meant(arguments))))
        except Failure as failure:
            return {"content": _as_text(failure.describe()), "isError": True}
        return {"content": _as_text(result), "structuredContent": result, "isError": False}

    def _as_meant(self, arguments: Mapping[str, object]) -> Json:
        """Drop the arguments that are only fillers, and parse an object that came as a string."""
        meant = dict(arguments)
        for field in self.action.fields:
            value = arguments.get(field.name)
            if _is_a_filler(field, arguments):
                del meant[field.name]
            elif field.schema["type"] == "object" and isinstance(value, str):
                with suppress(Invalid):
                    meant[field.name] = jsontext.load(value.encode(errors="replace"))
        return meant


def _is_a_filler(field: Field, arguments: Mapping[str, object]) -> bool:
    """Some clients give "" or 0 for each optional argument that the model left out."""
    value = arguments.get(field.name)
    if field.required:
        return False
    # An `after` of 0 means the start, unless it stands beside a `before`.
    zero_is_meant = field.name == "after" and "before" not in arguments
    is_zero = field.schema["type"] == "integer" and value in (0, "0")
    return value == "" or (is_zero and not zero_is_meant)


def _as_text(value: object) -> list[Json]:
    return [{"type": "text", "text": to_json(value)}]


TOOLS = {
    tool.name: tool
    for tool in (
        Tool("list_events", finding.list_briefly),
        Tool("wait_for_event", finding.wait_for_event),
        Tool("get_event", events.get_event),
        Tool("get_payload", hooks.get_payload),
        Tool("list_sources", finding.list_sources_briefly),
        Tool("post_event", events.post_event, writes=True),
        Tool("publish", events.publish, writes=True),
    )
}
