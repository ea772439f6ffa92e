"""Runs the stream machine for every connected client, between the logs and the links."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Protocol

from relay.errors import Failure, Unavailable
from relay.fields import MAX_INTEGER
from relay.jsontext import Json
from relay.logs import Entry, Log
from relay.schedule import Schedule
from relay.settings import Settings
from relay.streams import machine, wire
from relay.streams.machine import Close, Cursor, Phase
from relay.streams.wire import Seat, Transport
from relay.times import SECOND

MAX_SSE = 16  # an open SSE stream keeps the object awake, and billed
MAX_ANONYMOUS, MAX_ANONYMOUS_SSE = 50, 4
SWEEP_EVERY = SECOND

SSE_BEAT = 5 * SECOND
SSE_KEEPALIVE = 25 * SECOND
SSE_LIFETIME = 600 * SECOND  # a reader that has left may never be noticed


class Link(Protocol):
    """One connection. A method may raise once the other end has gone."""

    @property
    def key(self) -> Hashable: ...

    @property
    def send(self) -> Callable[[str], object]: ...

    def send_all(self, frames: Sequence[str]) -> None: ...

    def save(self, attachment: str) -> None: ...

    def pinged_at(self) -> int: ...

    def close(self, close: Close) -> None: ...


class Admission(NamedTuple):
    """A stream that may open, as soon as it has a link."""

    seat: Seat
    hello: Json


@dataclass(slots=True, eq=False)
class Client:
    link: Link
    seat: Seat
    cursor: Cursor
    age: int = 0  # SSE only; counted in beats, since the deployed clock stands still


class Switchboard:
    def __init__(
        self,
        logs: Mapping[str, Log],
        epoch: str,
        settings: Settings,
        clock: Callable[[], int],
        schedule: Schedule,
    ) -> None:
        self._logs = logs
        self._epoch = epoch
        self._settings = settings
        self._clock = clock
        self._schedule = schedule
        self._clients: dict[Hashable, Client] = {}
        # By log and topic, then transport, so that fan-out builds each frame once.
        self._audiences: dict[tuple[str, str, Transport], list[Client]] = {}
        self._taken: Counter[tuple[bool, Transport]] = Counter()  # by whether it has a holder
        self._swept_at = 0

    def seats(self) -> list[Seat]:
        return [client.seat for client in self._clients.values()]

    # Arriving

    def admit(self, seat: Seat, after: int | None, epoch: str | None) -> Admission:
        self.sweep()
        self._require_place(seat)
        log = self._logs[seat.log]
        start = machine.start(
            after,
            same_epoch=epoch in (None, self._epoch),
            expired_through=log.expired_through(self._clock()),
            latest=log.latest,
        )
        hello = {**start._asdict(), "retention_sec": log.retention_sec, "epoch": self._epoch}
        return Admission(seat, hello)

    def _require_place(self, seat: Seat) -> None:
        named = bool(seat.holder)
        if named:
            places, sse_places, whose = self._settings.max_clients, MAX_SSE, "(RELAY_MAX_CLIENTS)"
        else:
            places, sse_places, whose = MAX_ANONYMOUS, MAX_ANONYMOUS_SSE, "for anonymous readers"
        if sum(self._taken[named, transport] for transport in wire.TRANSPORTS) >= places:
            raise Unavailable(f"All {places} places {whose} are taken.")
        if seat.transport is Transport.SSE and self._taken[named, Transport.SSE] >= sse_places:
            raise Unavailable(f"All {sse_places} SSE places are taken. Use a WebSocket.")

    def connect(self, link: Link, admission: Admission) -> None:
        now = self._clock()
        client = self._seat(link, admission.seat, Cursor(admission.hello["seq"], heard_at=now))
        link.send(wire.hello_frame(client.seat.transport, admission.hello))
        self._advance(client, now)

    def restore(
        self, sockets: Iterable[tuple[Link, str]], still_counts: Callable[[str, str], bool]
    ) -> None:
        """Take back the sockets that slept through an eviction, before anything is appended."""
        still_counts = cache(still_counts)

        @cache
        def appended_since(log: str, topic: str, seq: int) -> Sequence[Entry]:
            return self._logs[log].read(topic, seq, machine.LIVE_WINDOW)

        for link, attachment in sockets:
            try:
                seat, cursor = wire.unpack(attachment)
                if not still_counts(seat.holder, seat.fingerprint):
                    link.close(Close.REVOKED)
                    continue
                latest = self._logs[seat.log].latest
                if cursor.phase is Phase.LIVE and cursor.sent < latest:
                    cursor.recall(appended_since(seat.log, seat.topic, cursor.sent), latest)
                self._seat(link, seat, cursor)
            except (ValueError, Failure):
                link.close(Close.FAULT)

    def _seat(self, link: Link, seat: Seat, cursor: Cursor) -> Client:
        client = self._clients[link.key] = Client(link, seat, cursor)
        self._audiences.setdefault((seat.log, seat.topic, seat.transport), []).append(client)
        self._taken[bool(seat.holder), seat.transport] += 1
        return client

    # Flowing

    def publish(self, log: Log, entry: Entry, topics: Sequence[str]) -> None:
        if not self._clients:
            return
        for topic in topics:
            for transport in wire.TRANSPORTS:
                if audience := self._audiences.get((log.name, topic, transport)):
                    self._fan_out(audience, entry.seq, wire.entry_frame(transport, log.name, entry))

    def _fan_out(self, audience: list[Client], seq: int, frame: str) -> None:
        now = self._clock()
        for client in tuple(audience):
            try:
                if client.cursor.offer(seq, now):
                    client.link.send(frame)
                elif client.cursor.hold(now):
                    self._save(client)
            except Exception:  # One broken link must not cost the others this entry.
                self._close(client, Close.FAULT)

    def receive(self, key: Hashable, message: object) -> None:
        if (seq := wire.acked_seq(message)) is not None:
            self.ack(key, seq)

    def ack(self, key: Hashable, seq: int = MAX_INTEGER) -> None:
        """An SSE link acks everything whenever its reader has taken all that was written."""
        if client := self._clients.get(key):
            now = self._clock()
            client.cursor.ack(seq, now)
            self._advance(client, now)

    def _advance(self, client: Client, now: int) -> None:
        """Send what storage has and the client has room for, then save its cursor."""
        seat, cursor = client.seat, client.cursor
        try:
            if room := cursor.room():
                log = self._logs[seat.log]
                if cursor.sent < log.expired_through(now):
                    self._close(client, Close.OVERFLOW)  # It resumes, and is told of the gap.
                    return
                entries = log.read(seat.topic, cursor.sent, room)
                cursor.take(entries, log.latest, now)
                if entries:
                    frames = [wire.entry_frame(seat.transport, log.name, e) for e in entries]
                    client.link.send_all(frames)
            self._save(client)
        except Exception:  # Left open, it would wait for entries that never come.
            self._close(client, Close.FAULT)

    def _save(self, client: Client) -> None:
        if client.seat.transport is Transport.WEBSOCKET:
            client.link.save(wire.pack(client.seat, client.cursor))
            if (at := client.cursor.overflows_at()) is not None:
                self._schedule.need(at)

    # Time passing

    def beat(self, key: Hashable) -> None:
        """An SSE link calls this every SSE_BEAT."""
        self.sweep()
        if client := self._clients.get(key):
            client.age += SSE_BEAT
            if client.age >= SSE_LIFETIME:
                self._close(client, Close.DONE)
            elif client.age % SSE_KEEPALIVE == 0:
                client.link.send(wire.KEEPALIVE)

    def sweep(self) -> None:
        """Drop stalled and silent clients. They are worth no wake of their own."""
        now = self._clock()
        if not self._clients or now - self._swept_at < SWEEP_EVERY:
            return
        self._swept_at = now
        for client in tuple(self._clients.values()):
            cursor = client.cursor
            if cursor.stalled(now):
                self._close(client, Close.STALLED)
            elif client.seat.transport is Transport.WEBSOCKET and cursor.silent(now):
                cursor.heard_at = max(cursor.heard_at, client.link.pinged_at())
                if cursor.silent(now):
                    self._close(client, Close.SILENT)

    def cut_off_overflowing(self) -> None:
        """For the alarm alone: in the midst of a burst, a client's ack may be queued behind it."""
        now = self._clock()
        for client, at in self._overflow_times():
            if at <= now:
                self._close(client, Close.OVERFLOW)

    def due(self) -> int | None:
        return min((at for _, at in self._overflow_times()), default=None)

    def _overflow_times(self) -> list[tuple[Client, int]]:
        return [
            (client, at)
            for client in self._clients.values()
            if (at := client.cursor.overflows_at()) and client.seat.transport is Transport.WEBSOCKET
        ]

    # Leaving

    def dismiss(self, holder: str) -> None:
        for client in tuple(self._clients.values()):
            if client.seat.holder == holder:
                self._close(client, Close.REVOKED)

    def left(self, key: Hashable) -> None:
        if client := self._clients.pop(key, None):
            seat = client.seat
            self._taken[bool(seat.holder), seat.transport] -= 1
            name = (seat.log, seat.topic, seat.transport)
            self._audiences[name].remove(client)
            if not self._audiences[name]:
                del self._audiences[name]

    def _close(self, client: Client, close: Close) -> None:
        self.left(client.link.key)
        with suppress(Exception):  # The other end may be gone already.
            client.link.close(close)
