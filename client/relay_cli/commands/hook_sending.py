"""`relay hooks send`: standing in for a hook's sender."""

import asyncio
import json
import mimetypes
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import httpx
import typer

from relay.base import jsontext
from relay.base.bodies import SmallBody
from relay.base.errors import Invalid
from relay.base.setting_values import Hook
from relay.base.settings import hook_variable
from relay.sources.hooks import signed
from relay_cli.commands.hooks import HookId, hooks, read_hook
from relay_cli.context import Context, TokenlessCommand
from relay_cli.hooks import samples
from relay_cli.inputs import read_file, read_json
from relay_cli.options import AlwaysJson
from relay_cli.output import print_json
from relay_cli.talking import name_relay
from relay_client import Misconfigured, Refused, Relay, RelayError

JSON = "application/json"


@hooks.command(cls=TokenlessCommand)
def send(
    context: Context,
    hook_id: HookId,
    file: Annotated[
        Path | None,
        typer.Argument(help="A file with the body, or - for stdin. By default, a sample."),
    ] = None,
    event: Annotated[
        str | None,
        typer.Option(
            metavar="TYPE",
            help="The webhook's type, such as push. A FILE needs it if the sender puts that in a "
            "header, as GitHub does. For the schemes token and hmac, it is the event's kind.",
        ),
    ] = None,
    content_type: Annotated[
        str | None,
        typer.Option(
            metavar="TYPE",
            help="Send the file's exact bytes as this media type. Otherwise JSON is sent as UTF-8.",
        ),
    ] = None,
    as_json: AlwaysJson = True,
) -> None:
    """Post a test webhook to a hook, as its sender would, and print the relay's answer.

    It is signed with the secret in RELAY_HOOK_<ID>, which comes from the environment or, for the
    `relay dev` in this folder, from its files.
    """
    target, variable = context.target(), hook_variable(hook_id)
    value = target.setting(variable)
    if not value:
        advice = f"Set {variable} to what this relay has: SCHEME:SECRET, or hmac:HEADER:SECRET."
        raise Misconfigured(target.withheld(variable) or advice)
    hook = read_hook(hook_id, value)
    event, content_type = _header("--event", event), _header("--content-type", content_type)
    _check_event(hook.scheme, event, has_file=bool(file))
    if not file:
        body = json.dumps(samples.body(hook.scheme)).encode()
        content_type = content_type or JSON
    elif content_type:
        body = read_file(file)
    else:
        body, content_type = _as_sent(file)
    headers = samples.headers(hook, event) | {"content-type": content_type}
    query = {"kind": event} if event and samples.SHAPES[hook.scheme].event_is_in_query else None
    path = str(httpx.URL(f"/hooks/{hook_id}", params=query))
    name_relay(target)
    try:
        print_json(asyncio.run(_post(target.url, path, hook, headers, body)))
    except Refused as refusal:
        if target.is_dev and refusal.code in ("not_found", "unauthorized"):
            refusal.advise("If you have just set it, restart `relay dev`.")
        raise


def _header(option: str, value: str | None) -> str | None:
    if value is None:
        return None
    if not re.fullmatch(r"[ -~]+", value.strip()):
        raise Misconfigured(f"{option} must be one line of ASCII.")
    return value.strip()


def _check_event(scheme: str, event: str | None, *, has_file: bool) -> None:
    shape = samples.SHAPES[scheme]
    if event and not (shape.event_header or shape.event_is_in_query):
        raise Misconfigured(f"A {scheme} webhook has its type in its body, so give no --event.")
    if has_file and shape.event_header and not event:
        raise Misconfigured(
            f"A {scheme} webhook has its type in the header {shape.event_header}. "
            f"Give that as --event, such as --event '{shape.event}'."
        )


def _as_sent(file: Path) -> tuple[bytes, str]:
    """The body and its type. Senders write JSON as plain UTF-8, however an editor saved it."""
    content = read_file(file)
    media_type = mimetypes.guess_type(file)[0]
    if media_type == JSON:
        read_json(str(file), content)  # A broken .json file is a mistake, and is not sent.
    with suppress(Invalid):
        jsontext.load(content)
        return content.decode(json.detect_encoding(content)).encode(), JSON
    return content, media_type or "application/octet-stream"


async def _post(url: str, path: str, hook: Hook, headers: dict[str, str], body: bytes) -> object:
    headers = await signed(hook, headers, SmallBody(body), int(time.time() * 1000), reveal=True)
    async with Relay(url) as anonymous:
        response = await anonymous.request("POST", path, body, headers)
    try:
        return response.json()
    except ValueError:
        raise RelayError("The answer is not a relay's. Check the URL.") from None
