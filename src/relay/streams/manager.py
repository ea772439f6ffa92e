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
from relay.streams.clients import Admission, Client, Clients, Connection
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
        self.waiters = Waiters(self._limits, schedule.wait_for)
        self._bandwidth = Bandwidth(limits.ALL_CLIENTS_BYTES_PER_SEC)
        self._clients = Clients(self._limits)
        self._waiting: set[Client] = set()  # for bandwidth, or for the next step of a scan
        self._swept_at = 0
        # Told whether there is a live listener, whenever that may have changed.
        self.on_listening: Callable[[bool], None] = lambda has_listener: None

    def streams(self) -> list[Stream]:
        return [*(client.stream for client in self._clients), *self.waiters.waiting.values()]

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
        try:
            self._limits.require_room(stream)
        except Unavailable:
            if (replaced := self._clients.replaceable_by(stream)) is None:
                raise
            self._close(replaced, Close.DONE)
            self._limits.require_room(stream)

    def connect(self, connection: Connection, admission: Admission) -> None:
        stream, hello = admission
        now, log = self._clock.now, self._logs[stream.framing.log]
        cursor = Cursor(self._window, machine.REPLAY_BATCH[log.name], hello["seq"], heard_at=now)
        client = Client(connection, stream, wire.pack_stream(stream), cursor)
        self._clients.add(client)
        start = Position(cursor.sent, self._epochs.of_logs, max(now, log.latest_at))
        connection.send(stream.framing.hello(start, hello))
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
            if wanted.content:  # Such a cursor is saved with each send, so there is none to add.
                return Batch([], seq)
            return self._logs[log].read(wanted, seq, machine.LIVE_WINDOW, self._window)

        for connection, attachment in sockets:
            try:
                packed_stream, packed_cursor = attachment.split("\n")
                if (stream := stream_in(packed_stream)) is None:
                    connection.close(Close.REVOKED)
                    continue
                log, wanted, *_ = stream.framing
                cursor = wire.unpack_cursor(packed_cursor, self._window, machine.REPLAY_BATCH[log])
                client = Client(connection, stream, packed_stream, cursor)
                if cursor.phase is Phase.LIVE and cursor.sent < self._logs[log].latest:
                    cursor.recall(appended_since(log, wanted, cursor.sent), self._logs[log].latest)
                    self._save(client)  # Otherwise each later wake would read these again.
                elif cursor.room():
                    self._advance_in(client, 0)
                self._clients.add(client)
            except (ValueError, Failure) as error:
                _log_fault(error)
                connection.close(Close.FAULT)
        # A listener whose leaving woke the object, or that a restart cut off, is not among them.
        self.report_listening()

    # Flowing

    def filters_on_content(self) -> list[Filter]:
        framings = (
            *self._clients.audiences,
            *(each.framing for each in self.waiters.waiting.values()),
        )
        return [framing.wanted for framing in framings if framing.wanted.content]

    def publish(self, log: Log, entry: Entry, source: str, kind: str) -> None:
        self.waiters.publish(log.name, source, kind)
        for framing, audience in tuple(self._clients.audiences.items()):
            if framing.log != log.name:
                continue
            if not framing.wanted.matches(source, kind):
                if log.name.expires:
                    self._send_progress(framing, audience, entry)
            elif framing.wanted.content:
                self._publish_if_it_matches(
                    framing, audience, entry, Head(entry.seq, entry.at, source, kind)
                )
            else:
                self._fan_out(audience, entry, framing.frame(entry, self._epochs.of_logs))

    def _publish_if_it_matches(
        self, framing: Framing, audience: list[Client], entry: Entry, head: Head
    ) -> None:
        try:
            if not self._logs[framing.log].matches(framing.wanted, head):
                self._send_progress(framing, audience, entry)
                return
            self._fan_out(audience, entry, framing.frame(entry, self._epochs.of_logs))
            for client in audience:
                self._save(client)
        except Exception as error:  # The entry is stored, and they find it when they resume.
            for client in tuple(audience):
                self._fail(client, error)

    def _send_progress(self, framing: Framing, audience: list[Client], entry: Entry) -> None:
        """For an entry that the audience's filter leaves out."""
        if framing.keeps_up:
            frame = framing.progress(Position(entry.seq, self._epochs.of_logs, entry.at))
            for client in tuple(audience):
                if client.cursor.phase is Phase.LIVE:
                    self.send(client, frame)

    def catch_up(self) -> None:
        """An import has restored more events."""
        self.waiters.wake_all()
        for client in self._clients:
            if client.cursor.room() and client not in self._waiting:
                self._advance_in(client, 0)

    def publish_deletion(self, ids: list[int], count: int) -> None:
        """Filters do not apply, since an id reveals no more than a gap in the seqs does."""
        for client in self._clients:
            if client.stream.framing.deletions:
                self.send(client, client.stream.framing.deletion(ids, count))

    def publish_heard(self, events: list[str], bell: Bell) -> None:
        """Slack has begun to send another kind of message event. `events` lists all of them."""
        for client in self._clients:
            if (framing := client.stream.framing).heard:
                may_see = framing.wanted.matches(bell.channel, bell.kind)
                self.send(client, framing.heard_notice(events, bell.json if may_see else None))

    def listeners(self) -> list[Client]:
        """Those for Slack's live requests. One whose machine has gone to sleep is noticed only
        after a while, so the one that was last heard from comes first.
        """
        return sorted(
            self._clients.live_listeners(),
            key=lambda each: -max(each.cursor.heard_at, each.connection.pinged_at()),
        )

    def report_listening(self) -> None:
        with suppress(Failure), self._budget.charging(SLACK):  # The next report makes up for it.
            self.on_listening(bool(self._clients.live_listeners()))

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
        if client := self._clients.by_key.get(key):
            now = self._clock.tick()
            if client.cursor.ack(seq, now):
                self._advance(client, now)

    def _advance(self, client: Client, now: int) -> None:
        """Send what storage has and the client has room for, then save its cursor."""
        try:
            if client.cursor.room() and client not in self._waiting:
                with self._budget.charging(account_of(client.stream)):
                    self._send_stored(client, now)
            if client.connection.key in self._clients.by_key:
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
                self._close(client, Close.OVERFLOW)  # It resumes, and is told of the gap.
                return
            cursor.sent = expired_through
        is_behind = cursor.sent < log.latest
        if is_behind and log.readable_through(cursor.sent) == cursor.sent:
            return  # It waits for an import, which calls `catch_up`.
        if cursor.phase is Phase.REPLAYING or not framing.log.has_priority:
            require_reads(self._budget, client.stream, log.latest - cursor.sent)
        wait = max(client.bandwidth.wait(now), self._bandwidth.wait(now))
        if wait and is_behind:
            self._advance_in(client, wait)
            return
        self._send_batch(client, log, now)
        if cursor.room():  # A scan found little, and no ack is owed soon.
            self._advance_in(client, 0)

    def _send_batch(self, client: Client, log: Log, now: int) -> None:
        cursor, framing, epoch = client.cursor, client.stream.framing, self._epochs.of_logs
        last_sent, bytes_left = cursor.sent, cursor.window - cursor.buffered
        batch = log.read(framing.wanted, cursor.sent, cursor.room(), bytes_left)
        size = cursor.take(batch, log.latest, now)
        if batch.entries:
            client.bandwidth.spend(size, now)
            self._bandwidth.spend(size, now)
            client.connection.send_all(framing.frames(batch.entries, epoch))
            last_sent = batch.entries[-1].seq
        has_caught_up = cursor.sent == log.latest
        if framing.keeps_up and has_caught_up and last_sent < cursor.sent:
            end = Position(cursor.sent, epoch, max(now, log.latest_at))
            client.connection.send(framing.progress(end))

    def _advance_in(self, client: Client, wait: int) -> None:
        def advance() -> None:
            if client in self._waiting:
                self._waiting.remove(client)
                self._advance(client, self._clock.tick())

        self._waiting.add(client)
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
        if client := self._clients.by_key.get(key):
            client.age += SSE_BEAT
            if client.age >= SSE_LIFETIME:
                self._close(client, Close.DONE)
            elif client.age % SSE_KEEPALIVE == 0:
                client.connection.send(wire.KEEPALIVE)

    def sweep(self) -> None:
        """Drop signed-out, stalled and silent clients. This can wait, so it sets no alarm."""
        now = self._clock.now
        if not self._clients.by_key or now - self._swept_at < SWEEP_EVERY:
            return
        self._swept_at = now
        for client in self._clients:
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
        """Only the alarm calls this. A post must not, since an ack may be queued behind it."""
        for client, at in self._overflow_times():
            if at <= self._clock.now:
                self._close(client, Close.OVERFLOW)

    def due(self) -> int | None:
        return min((at for _, at in self._overflow_times()), default=None)

    def _overflow_times(self) -> list[tuple[Client, int]]:
        return [
            (client, at)
            for client in self._clients
            if (at := client.cursor.overflows_at())
            and client.stream.framing.transport is Transport.WEBSOCKET
        ]

    # Leaving

    def cut_off_behind(self, log: Log) -> None:
        """Entries are gone. Those still owed any resume, and are told of the gap."""
        for client in self._clients:
            framing, cursor = client.stream.framing, client.cursor
            behind = framing.log == log.name and cursor.phase is not Phase.LIVE
            if behind and log.missed(framing.wanted, cursor.sent, self._clock.now):
                self._close(client, Close.OVERFLOW)

    def close_all(self) -> None:
        for client in self._clients:
            self._close(client, Close.DONE)

    def dismiss(self, principal: str, session: str | None = None) -> None:
        """End a principal's streams, or only those of one of its sign-ins."""

        def ends(stream: Stream) -> bool:
            return stream.principal == principal and session in (None, stream.session)

        self.waiters.dismiss(ends)
        for client in self._clients:
            if ends(client.stream):
                self._close(client, Close.REVOKED)

    def left(self, key: Hashable) -> None:
        if client := self._clients.remove(key):
            self._waiting.discard(client)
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
