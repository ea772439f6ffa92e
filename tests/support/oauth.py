"""An OAuth client, and the site that holds its metadata document. It shares no code with relay."""

import hashlib
import json
import secrets
from base64 import urlsafe_b64encode
from contextlib import suppress
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support.callers import unique
from tests.support.forms import sign_in, submit
from tests.support.receiver import Handler, Receiver

CALLBACK = "https://assistant.example/api/callback"


def register(api, **metadata):
    body = {"client_name": "Assistant", "redirect_uris": [CALLBACK]} | metadata
    return api.call("POST", "/oauth/register", body, by=None)


def given(fields):
    return {name: value for name, value in fields.items() if value is not None}


def answer_in(response):
    assert response.status_code == 303, response.text
    return dict(parse_qsl(urlsplit(response.headers["location"]).query))


def mcp(api, token, tool="list_events", **arguments):
    call = {"method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    return api.call("POST", "/mcp", {"jsonrpc": "2.0", "id": 1, **call}, by=token)


class OAuthClient:
    """Each step takes changes to what it would send. None leaves a parameter out."""

    def __init__(self, api, client_id=None, redirect_uri=CALLBACK, **metadata):
        self.api, self.redirect_uri = api, redirect_uri
        metadata = {"client_name": unique("Assistant"), "redirect_uris": [redirect_uri]} | metadata
        self.id = client_id or register(api, **metadata).json()["client_id"]
        self.verifier, self.person = secrets.token_urlsafe(48), unique("assistant")
        self.admin = sign_in(api)

    def target(self, **changed):
        challenge = urlsafe_b64encode(hashlib.sha256(self.verifier.encode()).digest())
        query = {
            "response_type": "code",
            "client_id": self.id,
            "redirect_uri": self.redirect_uri,
            "code_challenge": challenge.decode().rstrip("="),
            "code_challenge_method": "S256",
            "resource": f"{self.api.url}/mcp",
            "state": "a state",
        }
        return f"/oauth/authorize?{urlencode(given(query | changed))}"

    def screen(self, headers=None, **changed):
        headers = self.admin if headers is None else headers
        return self.api.call("GET", self.target(**changed), by=None, headers=headers)

    def consent(self, headers=None, target=None, **choices):
        headers = self.admin | {"origin": self.api.url} if headers is None else headers
        choices = {"answer": "approve", "id": self.person, "reads": "all"} | choices
        return submit(self.api, target or self.target(), headers, **choices)

    def code(self, **choices):
        return answer_in(self.consent(**choices))["code"]

    def redeem(self, code, **changed):
        fields = {"code": code, "code_verifier": self.verifier, "redirect_uri": self.redirect_uri}
        return self._token({"grant_type": "authorization_code"} | fields | changed)

    def refresh(self, tokens, **changed):
        fields = {"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"]}
        return self._token(fields | changed)

    def connect(self, **choices):
        return self.redeem(self.code(**choices)).raise_for_status().json()

    def _token(self, fields):
        fields = {"client_id": self.id, "resource": f"{self.api.url}/mcp"} | fields
        return submit(self.api, "/oauth/token", {}, **given(fields))


class _SiteHandler(Handler):
    def do_GET(self):
        self.server.received.append(path := urlsplit(self.path).path)
        status, headers, body = self.server.pages.get(path, (200, (), b"Connected"))
        with suppress(OSError):
            if path == "/slow.json":
                self._drip("body")
            else:
                self._answer(status, headers, body)


class ClientSite(Receiver):
    def __init__(self):
        super().__init__(_SiteHandler)
        self.pages = {}

    def publish(self, path="/client.json", *, origin=None, **changed):
        """Returns the client's id."""
        url = (origin or self.url) + path
        document = {"client_id": url, "client_name": "Assistant", "redirect_uris": [CALLBACK]}
        self.pages[path] = (200, (), json.dumps(given(document | changed)).encode())
        return url
