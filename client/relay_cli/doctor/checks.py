"""One feature each, used as a client would use it. A check says what worked, or raises."""

import json
import secrets

from relay_cli.display.phrases import counted
from relay_cli.doctor import once
from relay_cli.doctor.findings import Skipped, Status
from relay_cli.slack import posting
from relay_client import Refused, Relay, RelayError
from relay_client.streams import Log, Transport
from relay_client.types import Json

_MCP_HEADERS = {
    "accept": "application/json, text/event-stream",
    "mcp-protocol-version": "2025-11-25",
}
_SERVED_FILES = {
    "/adopting": "text/html",
    "/client/relay_app.py": "text/plain",
    "/client/relay.mjs": "text/javascript",
    "/static/page.css": "text/css",
    "/static/live.js": "text/javascript",
    "/static/icon.svg": "image/svg+xml",
}


async def version(anonymous: Relay) -> str:
    return str((await anonymous.call("GET", "/openapi.json"))["info"]["version"])


async def slack_signature(url: str, secret: str) -> str:
    challenge = secrets.token_hex(16)
    body = json.dumps({"type": "url_verification", "challenge": challenge}).encode()
    try:
        response = await posting.post_as_slack(url, secret, body)
    except Refused as refusal:
        if refusal.code in ("unauthorized", "not_configured"):
            refusal.advise("`npx wrangler secret put SLACK_SIGNING_SECRET` sets the relay's.")
        raise
    if response.text != challenge:
        raise RelayError("/slack/events did not return the challenge, so Slack would refuse it.")
    return "/slack/events answers Slack's URL verification."


async def bells(member: Relay, transport: Transport, seq: int | None) -> str:
    """Replay bell `seq`, which the doctor rang, or else the newest that the relay still has."""
    if seq is None:
        health = await member.health()
        if health["oldest"] is not None:
            seq = health["latest"]
    return await _replay(member, "bell", transport, seq)


async def event_stream(reader: Relay) -> str:
    newest = (await reader.list_events(limit=1))["events"]
    return await _replay(reader, "event", "websocket", newest[0]["id"] if newest else None)


async def _replay(relay: Relay, log: Log, transport: Transport, seq: int | None) -> str:
    over = "SSE" if transport == "sse" else "a WebSocket"
    after = None if seq is None else seq - 1
    async with once.connection(relay, log, transport, after) as stream:
        if seq is None or stream.has_gap:  # A gap here means that the entry has just expired.
            return f"The stream opens over {over}. It has no {log} to replay."
        came = (await stream.next_entry())["seq"]
        if came != seq:
            raise RelayError(f"A replay after {after} began with {log} {came}, and not {seq}.")
    return f"{log.capitalize()} {seq} is replayed over {over}."


async def event_listing(reader: Relay) -> str:
    for event in (await reader.list_events(limit=1))["events"]:
        await reader.get_event(event["id"])
        await reader.list_events(source=event["source"], kind=event["kind"], limit=1)
    await reader.list_sources()
    return "Events and their sources can be listed."


async def page(anonymous: Relay, signed_in: Relay | None) -> str:
    await _fetch(anonymous, "/signin", "text/html")
    if not signed_in:
        return "The sign-in form is served. The timeline was not tried, as that needs a token."
    await _fetch(signed_in, "/", "text/html")
    return "The sign-in form and the timeline are served."


async def served_files(anonymous: Relay) -> str:
    for path, media_type in _SERVED_FILES.items():
        await _fetch(anonymous, path, media_type)
    return "The guide, both clients and the page's files are served."


async def _fetch(relay: Relay, path: str, media_type: str) -> None:
    try:
        response = await relay.request("GET", path)
    except Refused as refusal:
        if refusal.code:
            raise
        # A page fails with HTML and no code, so the refusal's own message would blame a proxy.
        advice = f"Open {relay.url}{path} in a browser to see why."
        raise RelayError(f"{path} answered {refusal.status}. {advice}") from None
    if not (response.content and response.headers.get("content-type", "").startswith(media_type)):
        raise RelayError(f"{path} is not served as {media_type}. Something else answers there.")


async def mcp(reader: Relay) -> str:
    tools = (await _rpc(reader, "tools/list", {}))["tools"]
    result = await _rpc(reader, "tools/call", {"name": "list_events", "arguments": {"limit": 1}})
    if result.get("isError"):
        raise RelayError(json.loads(result["content"][0]["text"])["message"])
    return f"It offers {counted(len(tools), 'tool')}, and list_events answers."


async def _rpc(relay: Relay, method: str, params: Json) -> Json:
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    reply = (await relay.request("POST", "/mcp", body, _MCP_HEADERS)).json()
    if "error" in reply:
        raise RelayError(reply["error"]["message"])
    return dict(reply["result"])


async def hooks(admin: Relay, anonymous: Relay) -> str:
    listed = (await admin.list_hooks())["hooks"]
    if disabled := [hook["id"] for hook in listed if hook["problem"]]:
        raise RelayError(f"Disabled, for the reasons that health gives: {', '.join(disabled)}.")
    ids = [hook["id"] for hook in listed if hook["scheme"]]
    if not ids:
        raise Skipped("The relay has none. `relay hooks add` makes one.", Status.NOT_CONFIGURED)
    for hook_id in ids:
        await _refuses_unsigned(anonymous, f"/hooks/{hook_id}")
    return f"Each is reachable, and refuses what is unsigned: {', '.join(ids)}."


async def _refuses_unsigned(anonymous: Relay, path: str) -> None:
    """A 401 shows that relay itself answers there. A signed webhook would leave an event behind."""
    try:
        await anonymous.request("POST", path)
    except Refused as refusal:
        if refusal.code == "unauthorized":
            return
        raise RelayError(f"{path} is not open to its sender. {refusal}") from None
    raise RelayError(f"{path} took a request without a signature. Something else answers there.")


async def admin_listings(admin: Relay) -> str:
    await admin.list_apps()
    await admin.list_people()
    await admin.list_subscriptions(limit=1)
    await admin.list_deliveries(limit=1)
    return "Apps, people, subscriptions and deliveries can be listed."
