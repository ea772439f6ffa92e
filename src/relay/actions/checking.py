"""Checks every counter against what it counts, in steps that each read a bounded number of rows.

All that a check has found so far travels in its `next`, so it survives evictions. The directory is
compared by a checksum: the sum of a hash of each event's topic.
"""

import json
import zlib
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field

from relay.actions.action import action
from relay.auth.callers import ADMINS, Caller, Tier
from relay.base import base64url, jsontext
from relay.base.fields import text
from relay.budget.rule import BULK_READING
from relay.deliveries.delivery import Tally
from relay.deliveries.subscription import State, Subscription
from relay.hub import Hub
from relay.store.events import TAIL
from relay.store.schema import MIGRATIONS

STEP = 20_000  # rows read, about
CHUNK = 1000
MAX_FAULTS = 10
_TABLES = ("bells", "events", "event_topics", "holders", "subscriptions", "deliveries")


@dataclass(frozen=True)
class Report:
    ok: bool
    schema_version: int
    integrity: str
    rows: dict[str, int]
    bytes: int
    progress: float
    next: str | None


@dataclass
class _Check:
    """How far a check has got, and what it has found."""

    part: int = 0  # an index into _PARTS
    after: list[str | int] = field(default_factory=list)  # the last key seen in that part
    rows: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_TABLES, 0))
    faults: list[str] = field(default_factory=list)
    # The last event that the counters included, and the log's count of deletions, at the start.
    basis: list[int] = field(default_factory=list)
    sums: dict[str, int] = field(default_factory=dict)  # checksums, which `_compare` pairs up
    expected: int = 0  # how many events the counters say there are

    def fault(self, words: str) -> None:
        self.faults = list(dict.fromkeys([*self.faults, words]))[:MAX_FAULTS]

    def add(self, name: str, key: str, times: int = 1) -> None:
        self.sums[name] = (self.sums.get(name, 0) + times * zlib.crc32(key.encode())) % 2**48


def _token(check: _Check) -> str:
    packed = zlib.compress(jsontext.dump(asdict(check)).encode())  # which has a checksum too
    return base64url.encode(packed)


def _resume(token: str) -> _Check:
    try:
        packed = base64url.decode(token)
        return _Check(**json.loads(zlib.decompressobj().decompress(packed, 16_000)))
    except (ValueError, TypeError, zlib.error):
        raise ValueError("must be the `next` of an earlier step") from None


@action(
    ADMINS,
    BULK_READING,
    text("after", 4096, _resume).optional().about("The `next` of the step before."),
)
def check_storage(hub: Hub, who: Caller, *, after: _Check | None) -> Report:
    """Check the storage's counters and count its rows. Go on with `next` until it is null."""
    check, stop_at = after or _Check(), hub.db.rows_read + STEP
    basis = [hub.directory.counted_through, hub.events.deletions()]
    if check.part <= _PARTS.index(_sources) and check.basis != basis:
        check = _Check(basis=basis)  # The counters changed while they were being read.
    while check.part < len(_PARTS) and hub.db.rows_read < stop_at:
        if not _PARTS[check.part](hub, check):
            check.part, check.after = check.part + 1, []
    done = check.part >= len(_PARTS)
    if done:
        _compare(check, unchanged=check.basis[1] == basis[1])
    return Report(
        ok=not check.faults,
        schema_version=len(MIGRATIONS),
        integrity="; ".join(check.faults) or "ok",
        rows=check.rows,
        bytes=hub.db.size(),
        progress=1 if done else round(min(0.99, check.rows["events"] / (check.expected + TAIL)), 2),
        next=None if done else _token(check),
    )


def _compare(check: _Check, *, unchanged: bool) -> None:
    """Counters are compared with events only if none was deleted between reading the two."""
    sums = Counter(check.sums)
    if unchanged and sums["kinds"] != sums["events by kind"]:
        check.fault("the counters in kinds are wrong")
    miscounts_events = unchanged and sums["sources"] != sums["events by source"]
    miscounts_kinds = sums["kinds listed"] != sums["kinds by source"]
    if miscounts_events or miscounts_kinds:
        check.fault("the counters in sources are wrong")


# Each part reads a chunk, and says whether there may be more.


def _kinds(hub: Hub, check: _Check) -> bool:
    source, kind = map(str, check.after or ["", ""])
    rows = hub.directory.stored_kinds((source, kind), CHUNK)
    for source, kind, events in rows:
        check.add("kinds", f"{source}/{kind}", events)
        check.add("kinds by source", source)
        check.after = [source, kind]
    return len(rows) == CHUNK


def _sources(hub: Hub, check: _Check) -> bool:
    rows = hub.directory.stored_sources(str(check.after[0]) if check.after else "", CHUNK)
    for source, events, kinds in rows:
        check.expected += events
        check.add("sources", source, events)
        check.add("kinds listed", source, kinds)
        check.after = [source]
    return len(rows) == CHUNK


def _events(hub: Hub, check: _Check) -> bool:
    rows = hub.events.inspect(int(check.after[0]) if check.after else 0, CHUNK)
    for event_id, source, kind, readable, indexed in rows:
        if not (readable and indexed):
            check.fault(f"event {event_id} is {'not in its topic' if readable else 'damaged'}")
        if event_id <= check.basis[0]:
            check.add("events by kind", f"{source}/{kind}")
            check.add("events by source", source)
        check.rows["events"] += 1
        check.rows["event_topics"] += indexed
        check.after = [event_id]
    return len(rows) == CHUNK


def _bells(hub: Hub, check: _Check) -> bool:
    after = max(int(check.after[0]) if check.after else 0, hub.bells.erased_through())
    through = min(hub.bells.latest, after + STEP)
    seqs = hub.bells.stored_seqs(after, through)
    if seqs != list(range(after + 1, through + 1)):
        check.fault(f"bells are missing between seqs {after + 1} and {through}")
    check.rows["bells"] += len(seqs)
    check.after = [through]
    return through < hub.bells.latest


def _apps(hub: Hub, check: _Check) -> bool:
    """An app is checked within one step, since its counters change with every failed delivery."""
    passed = int(check.after[0]) if check.after else 0
    if not (principals := hub.registry.oldest_first(passed, 1)):
        return False
    check.after, app = [passed + 1], principals[0].id
    check.rows["holders"] += 1
    if principals[0].tier is Tier.APP:
        _check_subscriptions(hub, check, app, hub.queue.subscriptions.of(app))
    return True


def _notifications(hub: Hub, check: _Check) -> bool:
    """All at once, since they are few, and each has only a few records."""
    by_owner = defaultdict(list)
    for each in hub.queue.subscriptions.notifications():
        by_owner[each.app].append(each)
    for owner, own in by_owner.items():
        _check_subscriptions(hub, check, owner, own)
    return False


def _check_subscriptions(hub: Hub, check: _Check, owner: str, own: list[Subscription]) -> None:
    tallies = hub.queue.deliveries.tallies(owner)
    check.rows["deliveries"] += sum(rows for rows, _ in tallies.values())
    for each in own:
        check.rows["subscriptions"] += 1
        _, tally = tallies.get(each.id, (0, Tally()))
        if each.tally != tally:
            check.fault(f"the counters of subscription {each.id} are wrong")
        is_followed = hub.queue.dispatchers[each.topic.log].knows(each)
        if each.state is not State.REVOKED and not is_followed:
            check.fault(f"subscription {each.id} is not told of new entries")


_PARTS = (_kinds, _sources, _events, _bells, _apps, _notifications)
