"""The JSON API: a request's fields go to one action, and its result comes back."""

import json

from relay.actions.action import Action, finished, value_of
from relay.actions.hooks import Download
from relay.auth.callers import authorise
from relay.auth.credentials import Accepts
from relay.base import jsontext
from relay.base.errors import Invalid
from relay.base.fields import unknown_field
from relay.base.limits import MAX_IMPORT_BYTES, MAX_IMPORT_VALUES
from relay.base.web import Request, Response, json_response, text_response
from relay.http.handler import Handler, InObject
from relay.http.schemas import STATUS_OF_WRAPPER
from relay.sources import media_types, plain_text

METHODS_WITH_BODIES = ("POST", "PUT", "PATCH")


class ApiCall(Handler):
    def __init__(self, action: Action[object]) -> None:
        self.action = action
        self.tiers = action.tiers

    async def serve(self, call: InObject) -> Response:
        who = self.identify(call)
        authorise(who, self.tiers, call.hub.settings)  # so that 403 comes before a body's 400
        given = self.fields_in(call.request)
        known = [field.name for field in self.action.fields if field.name not in call.in_path]
        for name in given:
            if name not in known:
                raise unknown_field(name, known)
        result = await finished(self.action(call.hub, who, given | call.in_path))
        if result is None:
            return Response(204)
        if isinstance(result, Download):
            return _attachment(result)
        status = STATUS_OF_WRAPPER.get(type(result), 200)
        return json_response(value_of(result), status)

    def fields_in(self, request: Request) -> jsontext.Json:
        query = request.fields(self.action.list_fields)
        if request.method not in METHODS_WITH_BODIES:
            return query
        if name := next(iter(query), None):
            raise Invalid(
                f"A {request.method} takes its fields in a JSON body, not in the query.", field=name
            )
        given = jsontext.load(request.body) if request.body.strip() else {}
        if not isinstance(given, dict):
            raise Invalid("The body must be a JSON object.", field="body")
        return given


class TextCall(ApiCall):
    """Its body is one field, and the others are in the query."""

    def fields_in(self, request: Request) -> jsontext.Json:
        charset = media_types.charset(request.header("content-type"))
        return request.parameters() | {"text": plain_text.decoded(request.body, charset)}


class ImportCall(ApiCall):
    body_limit = MAX_IMPORT_BYTES

    def fields_in(self, request: Request) -> jsontext.Json:
        body = request.body
        if not body.isascii() or body.count(b",") + body.count(b"[") > MAX_IMPORT_VALUES:
            raise Invalid(
                f"The body must be ASCII, with {MAX_IMPORT_VALUES:,} values at most.", field="body"
            )
        return super().fields_in(request)


class DefiningCall(ApiCall):
    """Every job sends it before each run, and it seldom changes anything. So it counts against the
    rate limit for reads, which has room for all the jobs that start on one minute.
    """

    def writes(self, request: Request) -> bool:
        return False


class HealthCall(ApiCall):
    """As slack-term has it: for tokens only, without a rate limit, and ignoring its query."""

    accepts = Accepts.TOKENS
    rate_limited = False

    def fields_in(self, request: Request) -> jsontext.Json:
        return {}


def _attachment(download: Download) -> Response:
    response = text_response(download.body, "application/octet-stream")
    response.headers["content-disposition"] = f'attachment; filename="{download.name}"'
    response.headers["content-security-policy"] = "sandbox; default-src 'none'"
    if download.request_headers is not None:
        response.headers["relay-headers"] = json.dumps(download.request_headers)
    return response
