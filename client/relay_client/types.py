"""What the library's calls and streams give.

An answer of the API is a `TypedDict`: a plain dict, whose keys an editor and a type checker know.
Times are ISO 8601 in UTC. A test holds each of these against the relay's OpenAPI document.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypedDict

Json = dict[str, Any]
OneOrMore = str | Sequence[str] | None
PersonTier = Literal["user", "admin", "agent"]
RunOutcome = Literal["succeeded", "failed", "missed", "unfinished"]


# Events


class PayloadInfo(TypedDict):
    """The size and type of a webhook's body. `Relay.get_payload` gives the body itself."""

    content_type: str | None
    bytes: int


class EventDict(TypedDict):
    """An event, as a call gives it. `payload` is None unless a hook's webhook is stored with it."""

    id: int
    source: str
    kind: str
    subject: str
    summary: str
    link: str | None
    data: Json | None
    occurred_at: str
    received_at: str
    dedupe: str | None
    payload: PayloadInfo | None


class EventPage(TypedDict):
    """Some events. Unless `next` is None, pass it as `before` to go on, or as `after` if that
    is what you gave.
    """

    events: list[EventDict]
    next: int | None


class Awaited(NamedTuple):
    """`event` is None if the time ran out. `after` is where to go on from, and is None only if
    the relay never answered.
    """

    event: EventDict | None
    after: int | None


class KindCount(TypedDict):
    """How many events a source has of exactly this kind."""

    kind: str
    count: int


class Source(TypedDict):
    """A source that has posted, with its most frequent kinds and the number of its others."""

    source: str
    count: int
    last_at: str
    kinds: list[KindCount]
    more_kinds: int


class SourceList(TypedDict):
    """The sources that posted last."""

    sources: list[Source]


class UnknownSource(TypedDict):
    """A name that looks misspelt, the source that is most like it, and a sentence that says so."""

    source: str
    nearest: str | None
    message: str


class UnknownSourceList(TypedDict):
    """Those of the names given that no source has."""

    unknown: list[UnknownSource]


# What streams yield


@dataclass(frozen=True)
class Event:
    """An event, as a stream gives it. Its attributes are the keys of an `EventDict`."""

    id: int
    source: str
    kind: str
    subject: str
    summary: str
    link: str | None
    data: Json | None
    occurred_at: str
    received_at: str
    dedupe: str | None
    payload: PayloadInfo | None

    @classmethod
    def from_frame(cls, frame: Json) -> "Event":
        """From a frame of a stream, or the body of a delivery."""
        return cls(**{name: frame["event"][name] for name in cls.__dataclass_fields__})


@dataclass(frozen=True)
class Bell:
    """The relay's note that something happened to a Slack message. It never holds the text."""

    seq: int
    channel: str
    ts: str
    thread_ts: str | None = None
    own_bot: str | None = None  # `self` on the wire: the app's bot user, on that bot's own posts
    kind: str = "message"  # or edit, delete or reaction, which all have an `event_ts`
    event_ts: str | None = None
    reaction: str | None = None  # the emoji's name
    user: str | None = None  # who reacted
    removed: bool = False  # whether the reaction was taken back

    @classmethod
    def from_frame(cls, frame: Json) -> "Bell":
        """From a frame of a stream, or the body of a delivery."""
        bell = frame["bell"]
        known = {name: bell[name] for name in cls.__dataclass_fields__ if name in bell}
        return cls(**known, seq=frame["seq"], own_bot=bell.get("self"))


@dataclass(frozen=True)
class Gap:
    """Some entries were missed, and the relay no longer has them. What it has comes next."""


# Hooks


class RefusedWebhook(TypedDict):
    """The last webhook that a hook refused."""

    status: int
    reason: str
    at: str


class Hook(TypedDict):
    """A URL that takes a sender's webhooks. `scheme` is None while its secret is not set, and
    `problem` says why it is disabled.
    """

    id: str
    scheme: str | None
    url: str
    rotating: bool
    problem: str | None
    last_event_id: int | None
    last_event_at: str | None
    refused: RefusedWebhook | None


class HookList(TypedDict):
    """Every hook, by id."""

    hooks: list[Hook]


class Webhook(NamedTuple):
    """The headers and the body of a POST. The headers' names are in lowercase."""

    headers: dict[str, str]
    body: bytes


# Apps and people


class Scope(TypedDict):
    """What someone may read. Both are None for someone without a scope."""

    sources: list[str] | None
    channels: list[str] | None


class Me(Scope):
    """Whom a credential belongs to. A stranger on a public relay has no `name`."""

    tier: Literal["anon", "user", "admin", "app", "agent"]
    name: str | None


class Principal(Scope):
    """What apps and people have in common. `generation` rises with each rotation."""

    id: str
    generation: int
    created_at: str
    rotated_at: str | None
    revoked_at: str | None


class App(Principal):
    """A program that signs its requests with a key, and can have subscriptions."""

    name: str


class AppWithKey(App):
    """An app with its new key, which the relay never shows again."""

    key: str


class ScopePreview(TypedDict):
    """How many waiting deliveries a new scope would make dead."""

    dying: int
    dying_more: bool


class AppList(TypedDict):
    """Every app, newest first."""

    apps: list[App]


class ApprovedClient(TypedDict):
    """The OAuth client for which a person was registered. Its name is its own claim."""

    client_name: str
    redirect_host: str
    refreshed_at: str | None
    expires_at: str
    expired: bool


class Person(Principal):
    """A person or an agent with a token of their own."""

    tier: PersonTier
    oauth: ApprovedClient | None


class PersonWithToken(Person):
    """A person with their new token, which the relay never shows again."""

    token: str


class PersonList(TypedDict):
    """Every person and agent, newest first."""

    people: list[Person]


# Subscriptions and deliveries


class Totals(TypedDict):
    """How many deliveries wait, and how many are dead. With `…_more`, counting stopped there."""

    pending: int
    pending_more: bool
    dead: int
    dead_more: bool


class Subscription(Totals):
    """Has the relay post matching events to a URL. `headers` names the extra ones that it sends.

    `blocked` says that its app's scope shuts it out. `notice` is a sentence for a person, where
    it or the call does not do what they would expect.
    """

    id: int
    app: str
    source: str | None
    kind: str | None
    q: str | None
    where: list[str]
    url: str
    format: Literal["relay", "original"]
    created_at: str
    headers: list[str]
    state: Literal["active", "failing", "paused", "disabled"]
    blocked: bool
    last_success_at: str | None
    last_error: str | None
    notice: str | None


class Attempt(TypedDict):
    """One request to a subscription's URL. `error` is None for a success, and `seq` for a test."""

    at: str
    seq: int | None
    status: int | None
    error: str | None
    duration_ms: int
    response: str | None


class SubscriptionWithAttempts(Subscription):
    """A subscription with its last attempts, newest first."""

    attempts: list[Attempt]


class SubscriptionPage(TypedDict):
    """Some subscriptions. Unless `next` is None, pass it as `before` to go on."""

    subscriptions: list[Subscription]
    next: int | None


class SeqRange(TypedDict):
    """The ids or seqs from just past `after` as far as `through`."""

    after: int
    through: int


class Delivery(TypedDict):
    """An event or a bell on its way to one subscription, or `count` of them in a `range`.

    A dead one has been given up on. `at` is the time of its last outcome.
    """

    id: int | None
    app: str
    subscription_id: int
    url: str
    event_id: int | None
    subject: str | None
    range: SeqRange | None
    count: int
    count_more: bool
    status: Literal["pending", "done", "dead"]
    attempt: int
    at: str
    next_at: str | None
    waits_for: Literal["resume", "recovery"] | None
    last_error: str | None
    retryable: bool


class DeliveryPage(Totals):
    """Some deliveries, and the counts of all. Unless `next` is None, pass it as `before`."""

    deliveries: list[Delivery]
    next: str | None


class Retried(TypedDict):
    """How many deliveries were made due now."""

    retried: int
    notice: str | None  # why some are not sent now


class Cleared(TypedDict):
    """How many dead deliveries were forgotten."""

    cleared: int


# Notifications


class Notification(Totals):
    """Sends matching events to a chat or a device. `to` is its URL's host, and all that is shown.

    Only a device has an `owner`. `pending` and `dead` count events.
    """

    id: int
    name: str | None
    to: str
    format: Literal["slack", "discord", "telegram", "text", "push"]
    owner: str | None
    source: str | None
    kind: str | None
    q: str | None
    where: list[str]
    headers: list[str]
    created_at: str
    state: Literal["active", "failing", "paused", "disabled"]
    last_success_at: str | None
    last_error: str | None
    notice: str | None


class NotificationWithAttempts(Notification):
    """A notification with its last attempts, newest first. `seq` is a message's first event."""

    attempts: list[Attempt]


class NotificationList(TypedDict):
    """Every notification that the caller may see, oldest first."""

    notifications: list[Notification]


# Monitors


class Monitor(TypedDict):
    """Expects a job to report, on a schedule of `every`, or of `cron` in `tz`.

    `reason` is why it is down, and `recent` has its last runs' outcomes, oldest first. `ping_url`
    is None for a user. `unwatched_until` is set while the budget refuses its pings.
    """

    id: str
    owner: str
    every: str | None
    cron: str | None
    tz: str | None
    grace: str
    failures: int
    state: Literal["new", "up", "down", "paused"]
    reason: RunOutcome | None
    due_at: str | None
    unwatched_until: str | None
    last_success_at: str | None
    recent: list[RunOutcome]
    ping_url: str | None


class JobRun(TypedDict):
    """One run of a job. `at` is when it reported, or when it was expected if it did not."""

    at: str
    outcome: RunOutcome
    exit_status: int | None
    duration_ms: int | None


class MonitorWithRuns(Monitor):
    """A monitor with its last runs, newest first. `started_at` is set while a run goes on."""

    next_times: list[str]
    started_at: str | None
    runs: list[JobRun]
    output: str | None
    output_at: str | None
    notice: str | None


class MonitorList(TypedDict):
    """The monitors. `notice` says so if no one would be told of their alerts."""

    monitors: list[Monitor]
    notice: str | None


# The relay itself


class Usage(TypedDict):
    """One budget. `limit` is 0 where it is lifted."""

    used: int
    limit: int


class Endpoints(TypedDict):
    """Whether the secret that each needs is set."""

    slack: bool
    admin: bool
    apps: bool


class PublicEvents(TypedDict):
    """What strangers may read. `everything` leaves out hooks' events and the relay's own."""

    everything: bool
    sources: list[str]


class AccountUsage(TypedDict):
    """What one account has used today, rounded down. Only admins are told of others."""

    account: str
    name: str
    rows_written: int
    rows_read: int


class Held(TypedDict):
    """An account that the budget is holding back. `message` says why, and what to do."""

    account: str | None
    effect: Literal["refused", "slowed", "postponed"]
    setting: Literal["RELAY_DAILY_ROWS", "RELAY_DAILY_READS", "RELAY_MAX_BYTES"]
    until: str | None
    message: str


class Health(TypedDict):
    """The relay's state. It is `ok` unless it has `problems`. `latest` and `oldest` are bells."""

    ok: bool
    version: str
    epoch: str
    latest: int
    oldest: int | None
    last_bell_at: str | None
    retention_sec: int | None
    clients: int
    websocket_clients: int
    sse_clients: int
    doors: Endpoints
    public: PublicEvents
    daily_rows: Usage
    daily_reads: Usage
    storage: Usage
    accounts: list[AccountUsage]
    held: list[Held]
    problems: dict[str, str]
    warnings: list[str]


class CheckReport(TypedDict):
    """What a check of the storage found. `integrity` is `ok`, or else lists the faults."""

    ok: bool
    schema_version: int
    integrity: str
    rows: dict[str, int]
    bytes: int
    progress: float
    next: str | None


# Backups


class Sender(NamedTuple):
    """A subscription that was active, and so sends new events once it is restored.

    For a notification, `app` is `relay`.
    """

    subscription: int
    app: str
    url: str


class BackupSummary(NamedTuple):
    """What a backup holds. `records` counts by type, and `full` is False for a plain export."""

    name: str
    digest: str
    full: bool
    records: Counter[str]
    senders: list[Sender]


@dataclass(frozen=True)
class Undelivered:
    """How many of a subscription's deliveries were restored as dead."""

    subscription: int
    app: str
    deliveries: int


@dataclass(frozen=True)
class Imported:
    """What an import restored, and what is left to do."""

    full: bool  # False for a plain export, which holds only events
    records: int
    stored_before: int  # of those records, by an earlier run
    events: int
    payloads: int
    subscriptions: int
    notifications: int
    monitors: int
    paused: bool  # whether those that were active came back paused
    same_identity_key: bool | None  # None if the backup does not say which it had
    hooks_without_secrets: list[str]  # which no backup holds
    apps: list[str]  # whose keys work again
    people: list[str]  # whose tokens work again
    dead: list[Undelivered]
