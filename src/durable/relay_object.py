"""The Durable Object, which hands each of its inputs to a `Service`."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from random import SystemRandom
from typing import Any

import js
from pyodide.ffi import JsException
from workers import DurableObject

from durable import bridge, fetching, outbound, rs256, timers
from durable.connections import SocketConnection, SseConnection
from durable.js_body import JsBody
from durable.push_crypto import WebCrypto
from durable.sql import ObjectSqlite
from relay.base.limits import PING, PONG
from relay.base.records import Bell
from relay.base.times import SECOND
from relay.http.handler import Opening
from relay.service import Service
from relay.streams import wire
from relay.streams.machine import Close

# Pyodide's call cache pins up to 128 evicted instances. So a service, with all its sockets, is
# kept here by the object's id, where its next life lets go of it.
_services: dict[str, Service] = {}


class ObjectRuntime:
    post = staticmethod(outbound.post)
    fetch = staticmethod(fetching.fetch)
    verify_rs256 = staticmethod(rs256.verify)
    wait_for = staticmethod(timers.wait_for)
    crypto = WebCrypto()
    read_clock = staticmethod(bridge.read_clock)

    def __init__(self, state: Any, env: Any) -> None:
        self._state = state
        self._storage = state.storage
        self.sqlite = ObjectSqlite(self._storage)
        self.settings = bridge.read_settings(env)
        self.random = SystemRandom()
        metadata = getattr(env, "CF_VERSION_METADATA", None)
        self.version: str = metadata.id if metadata else ""

    def set_alarm(self, at: int) -> None:
        self._storage.setAlarm(at)

    async def get_alarm(self) -> int | None:
        at = await self._storage.getAlarm()
        return int(at) if at else None

    def call_later(self, wait: int, work: Callable[[], None]) -> None:
        asyncio.get_event_loop().call_later(wait / SECOND, work)

    def sockets(self) -> Iterator[tuple[SocketConnection, str]]:
        for socket in self._state.getWebSockets():
            if attachment := socket.deserializeAttachment():
                yield SocketConnection(socket, self._state), attachment


class Relay(DurableObject):  # type: ignore[no-untyped-call]
    def __init__(self, ctx: Any, env: Any) -> None:
        super().__init__(ctx, env)
        self._state = ctx._ctx
        self._id: str = self._state.id.toString()
        _services[self._id] = Service(ObjectRuntime(self._state, bridge.raw_env(env)))
        pair = js.WebSocketRequestResponsePair.new(PING, PONG)
        self._state.setWebSocketAutoResponse(pair)

    async def ring(self, channel: str, key: str, json: str, subscription: str = "") -> str:
        return await _services[self._id].ring(Bell(channel, key, json, subscription))

    async def refused(self, hook: str, status: int, reason: str) -> None:
        await _services[self._id].refused(hook, status, reason)

    async def fetch(self, sdk_request: Any) -> Any:
        raw, service = sdk_request.js_object, _services[self._id]
        request = bridge.read_head(raw)
        if request.method not in ("GET", "HEAD"):  # The Worker has bounded it.
            request.content = JsBody(await raw.arrayBuffer())
        answer = await service.fetch(request)
        if not isinstance(answer, Opening):
            return bridge.js_response(answer)
        streams = service.hub().streams
        if answer.admission.stream.framing.transport is wire.Transport.SSE:
            streams.connect(connection := SseConnection(streams), answer.admission)
            return bridge.js_response(answer.response, stream=connection.readable)
        client, server = js.WebSocketPair.new().object_values()
        self._state.acceptWebSocket(server)
        streams.connect(SocketConnection(server, self._state), answer.admission)
        return bridge.js_response(answer.response, socket=client)

    async def alarm(self, *info: object) -> None:
        await _services[self._id].alarm()

    def webSocketMessage(self, socket: Any, message: object) -> Awaitable[None] | None:
        return _services[self._id].receive(socket.js_id, message)

    def webSocketClose(self, socket: Any, *why: object) -> Awaitable[None] | None:
        with suppress(JsException):  # The runtime may have answered the close itself.
            SocketConnection(socket, self._state).close(Close.DONE)
        return _services[self._id].left(socket.js_id)

    def webSocketError(self, socket: Any, *why: object) -> Awaitable[None] | None:
        return self.webSocketClose(socket)
