"""The OpenAPI document, made from the route table and the actions' own fields."""

import re
from collections.abc import Iterable

from relay import __version__
from relay.auth.callers import Tier
from relay.base import jsontext
from relay.base.fields import Field, object_schema
from relay.base.jsontext import Json
from relay.http import schemas
from relay.http.api import METHODS_WITH_BODIES, ApiCall, TextCall
from relay.http.handler import Handler
from relay.http.streams import StreamCall
from relay.streams.wire import Transport

PLACEHOLDER = re.compile(r"\{(\w+)\}")

_SECURITY_SCHEMES = {
    "token": {"type": "http", "scheme": "bearer"},
    "signature": {
        "type": "apiKey",
        "in": "header",
        "name": "webhook-signature",
        "description": "With relay-app, webhook-id and webhook-timestamp. See /adopting.",
    },
}


def document(routes: Iterable[tuple[str, str, Handler]], origin: str) -> str:
    paths: Json = {}
    for method, path, handler in routes:
        if isinstance(handler, ApiCall | StreamCall):
            paths.setdefault(path, {})[method.lower()] = _operation(method, path, handler)
    described = {
        "openapi": "3.1.0",
        "info": {"title": "relay", "version": __version__},
        "servers": [{"url": origin}],
        "paths": paths,
        "components": {
            "schemas": {"Failure": schemas.FAILURE},
            "securitySchemes": _SECURITY_SCHEMES,
        },
    }
    return jsontext.dump(described)


def _operation(method: str, path: str, handler: ApiCall | StreamCall) -> Json:
    action, in_path = handler.action, PLACEHOLDER.findall(path)
    transports = handler.transports if isinstance(handler, StreamCall) else ()
    others = [field for field in action.fields if field.name not in (*in_path, "transport")]
    tiers = ", ".join(tier for tier in Tier if tier in action.tiers)
    security: list[Json] = [{"token": []}]
    if Tier.APP in action.tiers:
        security.append({"signature": []})
    if Tier.ANON in action.tiers:
        security.append({})  # This is how OpenAPI says that no credential is needed.
    operation = {
        "operationId": "_".join((action.name, *transports)),
        "summary": action.summary,
        "description": f"Tiers: {tiers.replace('anon', 'anon (as far as RELAY_PUBLIC allows)')}.",
        "security": security,
        "parameters": [_parameter(f, "path") for f in action.fields if f.name in in_path],
        "responses": {
            **(_results(handler) if isinstance(handler, ApiCall) else _streams(handler)),
            "default": _content("A named failure.", {"$ref": "#/components/schemas/Failure"}),
        },
    }
    is_text = isinstance(handler, TextCall)
    if is_text:
        others = [field for field in others if field.name != "text"]
        operation["requestBody"] = {"content": {"text/plain": {"schema": {"type": "string"}}}}
    if is_text or method not in METHODS_WITH_BODIES:
        operation["parameters"] = [*operation["parameters"], *(_parameter(f) for f in others)]
    elif others:
        operation["requestBody"] = {"required": True, **_content("The fields.", _body(others))}
    return operation


def _body(fields: list[Field]) -> Json:
    schema = object_schema(fields)
    for field in fields:
        if not field.required:  # null coming in means absent
            schema["properties"][field.name] = {
                **field.schema,
                "type": [field.schema["type"], "null"],
            }
    return schema


def _parameter(field: Field, where: str = "query") -> Json:
    return {"name": field.name, "in": where, "required": field.required, "schema": field.schema}


def _streams(handler: StreamCall) -> Json:
    answers: Json = {}
    if Transport.WEBSOCKET in handler.transports:
        answers["101"] = {"description": f"A WebSocket, subprotocol {handler.subprotocol}."}
    if Transport.SSE in handler.transports:
        answers["200"] = {
            "description": "Server-sent events.",
            "content": {"text/event-stream": {}},
        }
    return answers


def _results(handler: ApiCall) -> Json:
    results = dict(schemas.answers(handler.action))
    descriptions = {201: "Created.", 202: "Begun."}
    if 201 in results:
        descriptions[200] = "A repeat, which changed nothing."
    responses: Json = {}
    for status, schema in results.items():
        description = descriptions.get(status, "Done.")
        responses[str(status)] = (
            _content(description, schema) if schema else {"description": "Done."}
        )
    return responses


def _content(description: str, schema: Json) -> Json:
    media_type = "application/octet-stream" if schema is schemas.BYTES else "application/json"
    return {"description": description, "content": {media_type: {"schema": schema}}}
