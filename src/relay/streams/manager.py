"""Runs the stream machine for every connected client, between the logs and the connections."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from functools import cache

from relay.base.errors import Failure, TooManyRequests, Unavailable
from relay.base.errors import log as faults
from relay.base.fields import MAX_INTEGER
from relay.base.logs import Batch, Entry, Filter, Head, Log, LogName
from relay.base.records import Bell
from relay.base.schedule import Schedule
from relay.base.settings import Settings
from relay.base.times import SECOND, Clock
from relay.budget.budget import Budget
from relay.budget.rule import SLACK
from relay.store.epochs import Epochs
from relay.streams import limits, machine, wire
from relay.streams.clients import Admission, Client, Connection
from relay.streams.limits import Bandwidth, ConnectionLimits
from relay.streams.machine import Close, Cursor, Phase
from relay.streams.resuming import account_of, find_start, require_reads
from relay.streams.waiters import Waiters
from relay.streams.wire import Framing, Position, Stream, Transport

SWEEP_EVERY = SECOND

SSE_BEAT = 5 * SECOND
SSE_KEEPALIVE = 25 * SECOND
SSE_LIFETIME = 600 * SECOND  # a reader that has left may never be noticed


class StreamManager:
    def __init__(
        self,
        logs: Mapping[LogName, Log],
        epochs: Epochs,
        settings: Settings,
        clock: Clock,
        schedule: Schedule,
        budget: Budget,
    ) -> None:
        self._logs = logs
        self._epochs = epochs
        self._clock = clock
        self._schedule = schedule
        self._budget = budget
        self._window = limits.window_bytes(settings)
        self._limits = ConnectionLimits(settings)
        self.waiters = Waiters(self._limits)
        self._bandwidth = Bandwidth(limits.ALL_CLIENTS_BYTES_PER_SEC)
        self._clients: dict[Hashable, Client] = {}  # oldest first
        self._audiences: dict[Framing, list[Client]] = {}
        self._waiting: dict[Client, None] = {}  # for bandwidth, or their next step of a scan
        self._swept_at = 0
        # Told whether there is a live listener, whenever that may have changed.
        self.on_listening: Callable[[bool], None] = lambda has_listener: None

    def streams(self) -> list[Stream]:
        return [client.stream for client in self._clients.values()] + [
            *self.waiters.waiting.values()
        ]

    # Arriving

    def admit(self, stream: Stream, after: Position | None) -> Admission:
        self.sweep()
        log = self._logs[stream.framing.log]
        start = find_start(log, self._epochs.of_logs, self._budget, stream, after, self._clock.now)
        self._make_room(stream)
        hello = {
            **start._asdict(),
            "retention_sec": log.retention_sec,
            "epoch": self._epochs.of_logs,
        }
        return Admission(stream, hello | {"ack": machine.ack_advice(self._window)})

    def _make_room(self, stream: Stream) -> None:
        """An SSE reader that has left goes unnoticed, so a new one replaces its caller's oldest."""
        try:
            self._limits.require_room(stream)
        except Unavailable:
            own = (
                client
                for client in self._clients.values()
                if client.stream.framing.transport is stream.framing.transport is Transport.SSE
                and (client.stream.principal, client.stream.address)
                == (stream.principal, stream.address)
            )
            same_log_first = sorted(
                own, key=lambda client: client.stream.framing.log != stream.framing.log
            )
            if not same_log_first:
                raise
            oldest = same_log_first[0]
            if oldest.stream.framing.log.has_priority and not stream.framing.log.has_priority:
                raise
            self._close(oldest, Close.DONE)
            self._limits.require_room(stream)

    def connect(self, connection: Connection, admission: Admission) -> None:
        now, (stream, hello) = self._clock.now, admission
        cursor = Cursor(self._window, hello["seq"], heard_at=now)
        client = self._add(Client(connection, stream, wire.pack_stream(stream), cursor))
        at = Position(
            cursor.sent, self._epochs.of_logs, max(now, self._logs[stream.framing.log].latest_at)
        )
        connection.send(stream.framing.hello(at, hello))
        self._advance(client, now)
        if stream.framing.is_live:
            self.report_listening()

    def restore(
        self, sockets: Iterable[tuple[Connection, str]], recheck: Callable[[Stream], Stream | None]
    ) -> None:
        """Take back the sockets that slept through an eviction, before anything is appended.

        `recheck` gives a stream as its principal may now have it, or None if they may not.
        """
        stream_in = cache(lambda line: recheck(wire.unpack_stream(line)))

        @cache
        def appended_since(log: LogName, wanted: Filter, seq: int) -> Batch:
            if wanted.content:  # Each of its sends was saved.
                return Batch([], seq)
            return self._logs[log].read(wanted, seq, machine.LIVE_WINDOW, self._window)

        for connection, attachment in sockets:
            try:
                packed_stream, packed_cursor = attachment.split("\n")
                if (stream := stream_in(packed_stream)) is None:
                    connection.close(Close.REVOKED)
                    continue
                cursor = wire.unpack_cursor(packed_cursor, self._window)
                client = Client(connection, stream, packed_stream, cursor)
                log, wanted, *_ = stream.framing
                if cursor.phase is Phase.LIVE and cursor.sent < self._logs[log].latest:
                    cursor.recall(appended_since(log, wanted, cursor.sent), self._logs[log].latest)
                    self._save(client)  # or each wake would read more
                elif cursor.room():
                    self._advance_in(client, 0)
                self._add(client)
            except (ValueError, Failure) as error:
                _log_fault(error)
                connection.close(Close.FAULT)
        # A listener whose leaving woke the object, or that a restart cut off, is not among them.
        self.report_listening()

    def _add(self, client: Client) -> Client:
        self._clients[client.connection.key] = client
        self._audiences.setdefault(client.stream.framing, []).append(client)
        self._limits.add(client.stream, 1)
        return client

    # Flowing

    def filters_on_content(self) -> list[Filter]:
        framings = (*self._audiences, *(each.framing for each in self.waiters.waiting.values()))
        return [framing.wanted for framing in framings if framing.wanted.content]

    def publish(self, log: Log, entry: Entry, source: str, kind: str) -> None:
        self.waiters.publish(log.name, source, kind)
        for framing, audience in tuple(self._audiences.items()):
            if framing.log != log.name:
                continue
            if not framing.wanted.matches(source, kind):
                if log.name.expires:
                    self._pass_over(framing, audience, entry)
            elif framing.wanted.content:
                self._judge(framing, audience, entry, Head(entry.seq, entry.at, source, kind))
            else:
                self._fan_out(audience, entry, framing.frame(entry, self._epochs.of_logs))

    def _judge(self, framing: Framing, audience: list[Client], entry: Entry, head: Head) -> None:
        try:
            if not self._logs[framing.log].matches(framing.wanted, head):
                return self._pass_over(framing, audience, entry)
            self._fan_out(audience, entry, framing.frame(entry, self._epochs.of_logs))
            for client in audience:
                self._save(client)
        except Exception as error:  # The entry is stored, and they find it when they resume.
            for client in tuple(audience):
                self._fail(client, error)
        return None

    def _pass_over(self, framing: Framing, audience: list[Client], entry: Entry) -> None:
        if framing.keeps_up:
            frame = framing.progress(Position(entry.seq, self._epochs.of_logs, entry.at))
            for client in tuple(audience):
                if client.cursor.phase is Phase.LIVE:
                    self.send(client, frame)

    def catch_up(self) -> None:
        """An import has restored more events."""
        self.waiters.wake_all()
        for client in tuple(self._clients.values()):
            if client.cursor.room() and client not in self._waiting:
                self._advance_in(client, 0)

    def publish_deletion(self, ids: list[int], count: int) -> None:
        """Whatever a client's filter: an id says no more than a gap in the seqs does."""
        for client in tuple(self._clients.values()):
            if client.stream.framing.deletions:
                self.send(client, client.stream.framing.deletion(ids, count))

    def publish_heard(self, events: list[str], bell: Bell) -> None:
        """Slack has sent this bell's message as a kind of event that is new to `events`."""
        for client in tuple(self._clients.values()):
            if (framing := client.stream.framing).heard:
                may_see = framing.wanted.matches(bell.channel, bell.kind)
                self.send(client, framing.hearing(events, bell.json if may_see else None))

    def listeners(self) -> list[Client]:
        """Those for Slack's live requests. One whose machine has gone to sleep is noticed only
        after a while, so the one that was last heard from comes first.
        """
        return sorted(
            self._listeners(),
            key=lambda each: -max(each.cursor.heard_at, each.connection.pinged_at()),
        )

    def _listeners(self) -> list[Client]:
        audiences = self._audiences.items()
        return [each for framing, clients in audiences if framing.is_live for each in clients]

    def report_listening(self) -> None:
        with suppress(Failure), self._budget.charging(SLACK):  # The next report makes up for it.
            self.on_listening(bool(self._listeners()))

    def send(self, client: Client, frame: str) -> bool:
        """False if its connection has broken."""
        try:
            client.connection.send(frame)
        except Exception as error:
            self._fail(client, error)
            return False
        return True

    def _fan_out(self, audience: list[Client], entry: Entry, frame: str) -> None:
        now, seq, size = self._clock.now, entry.seq, entry.size
        for client in tuple(audience):
            try:
                if client.cursor.offer(seq, size, now):
                    client.connection.send(frame)
                elif client.cursor.hold(now):
                    self._save(client)
            except Exception as error:  # One broken connection must not cost the others this entry.
                self._fail(client, error)

    def receive(self, key: Hashable, message: object) -> None:
        if (seq := wire.acked_seq(message)) is not None:
            self.ack(key, seq)

    def ack(self, key: Hashable, seq: int = MAX_INTEGER) -> None:
        """An SSE connection acks everything whenever its reader has taken all that was written."""
        if client := self._clients.get(key):
            now = self._clock.tick()
            client.cursor.ack(seq, now)
            self._advance(client, now)

    def _advance(self, client: Client, now: int) -> None:
        """Send what storage has and the client has room for, then save its cursor."""
        try:
            if client.cursor.room() and client not in self._waiting:
                with self._budget.charging(account_of(client.stream)):
                    self._send_stored(client, now)
            if client.connection.key in self._clients:
                self._save(client)
        except TooManyRequests:
            self._close(client, Close.OVERFLOW)  # It resumes, and is told to wait.
        except Exception as error:  # Left open, it would wait for entries that never come.
            self._fail(client, error)

    def _send_stored(self, client: Client, now: int) -> None:
        cursor, framing = client.cursor, client.stream.framing
        log = self._logs[framing.log]
        if cursor.sent < (expired_through := log.expired_through(now)):
            if log.missed(framing.wanted, cursor.sent, now):
                return self._close(client, Close.OVERFLOW)  # It resumes, and is told of the gap.
            cursor.sent = expired_through
        if cursor.sent == log.readable_through(cursor.sent) < log.latest:
            return None  # It waits for an import, which calls `catch_up`.
        if cursor.phase is Phase.REPLAYING or not framing.log.has_priority:
            require_reads(self._budget, client.stream, log.latest - cursor.sent)
        wait = max(client.bandwidth.wait(now), self._bandwidth.wait(now))
        if wait and cursor.sent < log.latest:
            return self._advance_in(client, wait)
        after = cursor.sent
        batch = log.read(
            framing.wanted, cursor.sent, cursor.room(), cursor.window - cursor.buffered
        )
        size = cursor.take(batch, log.latest, now)
        if batch.entries:
            client.bandwidth.spend(size, now)
            self._bandwidth.spend(size, now)
            client.connection.send_all(
                [framing.frame(entry, self._epochs.of_logs) for entry in batch.entries]
            )
        last = batch.entries[-1].seq if batch.entries else after
        if framing.keeps_up and last < cursor.sent == log.latest:
            at = Position(cursor.sent, self._epochs.of_logs, max(now, log.latest_at))
            client.connection.send(framing.progress(at))
        if cursor.room():  # A scan found little, and no ack is owed soon.
            self._advance_in(client, 0)
        return None

    def _advance_in(self, client: Client, wait: int) -> None:
        def advance() -> None:
            if client in self._waiting:
                del self._waiting[client]
                self._advance(client, self._clock.tick())

        self._waiting[client] = None
        self._schedule.call_later(wait, advance)

    def _save(self, client: Client) -> None:
        if client.stream.framing.transport is Transport.WEBSOCKET:
            client.connection.save(client.packed_stream + wire.pack_cursor(client.cursor))
            if (at := client.cursor.overflows_at()) is not None:
                with self._budget.charging(account_of(client.stream)):
                    self._schedule.need(at)

    # Time passing

    def beat(self, key: Hashable) -> None:
        """An SSE connection calls this every SSE_BEAT."""
        self._clock.tick()
        self.sweep()
        if client := self._clients.get(key):
            client.age += SSE_BEAT
            if client.age >= SSE_LIFETIME:
                self._close(client, Close.DONE)
            elif client.age % SSE_KEEPALIVE == 0:
                client.connection.send(wire.KEEPALIVE)

    def sweep(self) -> None:
        """Drop signed-out, stalled and silent clients. They are worth no wake of their own."""
        now = self._clock.now
        if not self._clients or now - self._swept_at < SWEEP_EVERY:
            return
        self._swept_at = now
        for client in tuple(self._clients.values()):
            cursor = client.cursor
            if client.stream.expires_at <= now:
                self._close(client, Close.REVOKED)
            elif cursor.stalled(now):
                self._close(client, Close.STALLED)
            elif client.stream.framing.transport is Transport.WEBSOCKET and cursor.silent(now):
                cursor.heard_at = max(cursor.heard_at, client.connection.pinged_at())
                if cursor.silent(now):
                    self._close(client, Close.SILENT)

    def cut_off_overflowing(self) -> None:
        """For the alarm alone: in the midst of a burst, a client's ack may be queued behind it."""
        for client, at in self._overflow_times():
            if at <= self._clock.now:
                self._close(client, Close.OVERFLOW)

    def due(self) -> int | None:
        return min((at for _, at in self._overflow_times()), default=None)

    def _overflow_times(self) -> list[tuple[Client, int]]:
        return [
            (client, at)
            for client in self._clients.values()
            if (at := client.cursor.overflows_at())
            and client.stream.framing.transport is Transport.WEBSOCKET
        ]

    # Leaving

    def cut_off_behind(self, log: Log) -> None:
        """Entries are gone. Those still owed any resume, and are told of the gap."""
        for client in tuple(self._clients.values()):
            framing, cursor = client.stream.framing, client.cursor
            behind = framing.log == log.name and cursor.phase is not Phase.LIVE
            if behind and log.missed(framing.wanted, cursor.sent, self._clock.now):
                self._close(client, Close.OVERFLOW)

    def close_all(self) -> None:
        for client in tuple(self._clients.values()):
            self._close(client, Close.DONE)

    def dismiss(self, principal: str, session: str | None = None) -> None:
        """End a principal's streams, or only those of one of its sign-ins."""

        def ends(stream: Stream) -> bool:
            return stream.principal == principal and session in (None, stream.session)

        self.waiters.dismiss(ends)
        for client in tuple(self._clients.values()):
            if ends(client.stream):
                self._close(client, Close.REVOKED)

    def left(self, key: Hashable) -> None:
        if client := self._clients.pop(key, None):
            self._waiting.pop(client, None)
            self._limits.add(client.stream, -1)
            audience = self._audiences[client.stream.framing]
            audience.remove(client)
            if not audience:
                del self._audiences[client.stream.framing]
            if client.stream.framing.is_live:
                self.report_listening()

    def _fail(self, client: Client, error: Exception) -> None:
        _log_fault(error)
        self._close(client, Close.FAULT)

    def _close(self, client: Client, close: Close) -> None:
        self.left(client.connection.key)
        with suppress(Exception):  # The other end may be gone already.
            client.connection.close(close)


def _log_fault(error: Exception) -> None:
    cause = error.message if isinstance(error, Failure) else type(error).__name__
    faults.error("A stream was closed with 1011: %s", cause)
