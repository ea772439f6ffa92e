"""The subscriptions table. Only the queue writes to it."""

import json
from collections.abc import Container, Sequence

from relay.base import jsontext
from relay.base.logs import LogName
from relay.deliveries.attempts import Attempt
from relay.deliveries.delivery import Tally
from relay.deliveries.destination import Destination, Recipient
from relay.deliveries.subscription import Audience, History, State, Subscription, Topic
from relay.store.database import Database, Row, Value

ATTEMPTS_KEPT = 20

_OWN = ("id", "app", "created_at", "topic", "url", "format", "headers", "cursor", "state")
_COLUMNS = (*_OWN, *History._fields, *Tally._fields, "recipient")
# SQLite uses a partial or an expression index only if a query spells it as the index does.
_OF_BELLS = "topic GLOB 'slack/*'"
_OF_APPS, _OF_PEOPLE = "recipient IS NULL", "recipient IS NOT NULL"
_NO_USERS = f"topic NOT GLOB '{Audience.USER}*'"
_STUCK = "state IN ('failing', 'disabled') OR (state = 'paused' AND pending > 0)"
# A success has no row, so its place in a list is made of its subscription and its seq.
_SEQS = 2**32
# An attempt is stored as a JSON list. These pick its fields out of a row of `json_each`.
_AT, _SEQ, _ERROR = (f"value ->> {Attempt._fields.index(name)}" for name in ("at", "seq", "error"))


class SubscriptionTable:
    def __init__(self, db: Database) -> None:
        self._db = db

    # Reading. A stored cursor can lag, and `Queue.open` says where it really is.

    def get(self, subscription_id: int) -> Subscription | None:
        """An app's subscription, or a notification."""
        return next(iter(self._select("WHERE id = ?", subscription_id)), None)

    def get_of_an_app(self, subscription_id: int) -> Subscription | None:
        return next(iter(self._select(f"WHERE id = ? AND {_OF_APPS}", subscription_id)), None)

    def all(self) -> list[Subscription]:
        """This, `of` and `newest_first` leave out notifications, whose URLs are secrets."""
        return self._select(f"WHERE {_OF_APPS}")

    def of(self, app: str) -> list[Subscription]:
        return sorted(self._select(f"WHERE app = ? AND {_OF_APPS}", app))

    def find_alike(self, owner: str, topic: Topic, url: str) -> Subscription | None:
        found = self._select("WHERE (app, topic, url) = (?, ?, ?)", owner, str(topic), url)
        return next(iter(found), None)

    def notifications(self, owner: str | None = None) -> list[Subscription]:
        if owner is None:
            return self._select(f"INDEXED BY subscriptions_notifying WHERE {_OF_PEOPLE}")
        return sorted(self._select(f"WHERE app = ? AND {_OF_PEOPLE}", owner))

    def newest_first(
        self, before: int, limit: int, app: str | None, state: State | None
    ) -> list[Subscription]:
        """An admin sees those of a revoked app as disabled."""
        return self._select(
            f"""WHERE id < ?1 AND {_OF_APPS} AND {"app = ?3" if app else "?3 IS NULL"}
                AND (?4 IS NULL OR ?4 = iif(state = 'revoked', 'disabled', state))
                ORDER BY id DESC LIMIT ?2""",
            *(before, limit, app, state and state.value),
        )

    def oldest_first(self, after: int, limit: int) -> list[Subscription]:
        return self._select("WHERE id > ? ORDER BY id LIMIT ?", after, limit)

    def stuck(self, limit: int) -> list[Subscription]:
        """Those that cannot send. A user's device is left out, as no concern of an admin's."""
        clause = f"INDEXED BY subscriptions_stuck WHERE ({_STUCK}) AND {_NO_USERS} LIMIT ?"
        return self._select(clause, limit)

    def with_deaths_since(self, at: int, limit: int) -> list[Subscription]:
        """Those whose dead deliveries were announced since `at`, again without users' devices."""
        return self._select(
            f"""INDEXED BY subscriptions_by_death WHERE death_announced_at > 0 AND {_NO_USERS}
               AND death_announced_at > ? AND dead > 0 AND state != 'revoked' LIMIT ?""",
            *(at, limit),
        )

    def _select(self, clause: str, *parameters: Value) -> list[Subscription]:
        sql = f"SELECT {', '.join(_COLUMNS)} FROM subscriptions {clause}"
        return list(map(_from_row, self._db.query(sql, *parameters)))

    # Writing

    def add(self, new: Subscription) -> Subscription:
        """Store a subscription. If its id is 0, it gets the next free one."""
        values = _as_row(new) | {"id": new.id or None}
        self._db.execute(
            f"""INSERT INTO subscriptions ({", ".join(values)})
                VALUES ({", ".join("?" * len(values))})""",
            *values.values(),
        )
        added = self.find_alike(new.app, new.topic, new.destination.url)
        assert added
        return added

    def update(self, old: Subscription, new: Subscription, attempts: Sequence[Attempt]) -> None:
        before, after = _as_row(old), _as_row(new)
        if attempts:
            earlier = self.attempts(new.id)
            before |= _attempts_as_row(earlier)
            after |= _attempts_as_row([*reversed(attempts), *earlier][:ATTEMPTS_KEPT])
        self._db.update("subscriptions", new.id, before, after)

    def remove(self, subscription_id: int) -> None:
        self._db.execute("DELETE FROM subscriptions WHERE id = ?", subscription_id)

    # Attempts live in their subscription's row, which is written anyway.

    def attempts(self, subscription_id: int) -> list[Attempt]:
        """Newest first."""
        rows = self._db.query("SELECT attempts FROM subscriptions WHERE id = ?", subscription_id)
        return [Attempt(*each) for (text,) in rows for each in json.loads(text)]

    def successes(
        self, before: tuple[int, int], app: str | None, subscription: int | None, limit: int
    ) -> list[tuple[int, int, Attempt]]:
        """The successes among the kept attempts, latest first.

        Each comes as its place among those of the same time, its subscription's id, and the
        attempt.
        """
        rows = self._db.query(
            f"""SELECT subscriptions.id * {_SEQS} + ({_SEQ}) AS place, subscriptions.id, value
                FROM subscriptions, json_each(attempts)
                WHERE {_OF_APPS} AND {"app = ?4" if app else "?4 IS NULL"}
                  AND subscriptions.id = coalesce(?5, subscriptions.id) AND {_ERROR} IS NULL
                  AND place IS NOT NULL AND ({_AT}, place) < (?1, ?2)
                ORDER BY {_AT} DESC, place DESC LIMIT ?3""",
            *(*before, limit, app, subscription),
        )
        return [(place, owner, Attempt(*json.loads(text))) for place, owner, text in rows]

    def quoting(self, log: LogName, through: int) -> list[Subscription]:
        """Those that keep a receiver's answer to an entry up to `through`, which may quote it."""
        return self._select(
            f"INDEXED BY subscriptions_quoting WHERE ({_OF_BELLS}) = ? AND quoted_from <= ?",
            *(int(log is LogName.BELL), through),
        )

    def erase_responses(self, subscription_id: int, seqs: Container[int]) -> None:
        """Erase the receiver's answers to these entries, since an answer can quote its entry."""
        attempts = self.attempts(subscription_id)
        erased = [
            each._replace(response=None) if (each.seq or 0) in seqs else each for each in attempts
        ]
        before, after = _attempts_as_row(attempts), _attempts_as_row(erased)
        self._db.update("subscriptions", subscription_id, before, after)


def _attempts_as_row(attempts: Sequence[Attempt]) -> dict[str, Value]:
    quoted = (each.seq for each in attempts if each.seq and each.response)
    return {"attempts": jsontext.dump(attempts), "quoted_from": min(quoted, default=None)}


def _as_row(subscription: Subscription) -> dict[str, Value]:
    url, format, headers = subscription.destination
    history, recipient = subscription.history, subscription.recipient
    return {
        "id": subscription.id,
        "app": subscription.app,
        "created_at": subscription.created_at,
        "topic": str(subscription.topic),
        "url": url,
        "format": format,
        "headers": jsontext.dump(headers),
        "cursor": subscription.cursor,
        "state": subscription.state.value,
        **history._asdict(),
        "outage_announced": int(history.outage_announced),
        **subscription.tally._asdict(),
        "recipient": jsontext.dump(recipient) if recipient else None,
    }


def _from_row(row: Row) -> Subscription:
    id, app, created_at, topic, url, format, headers, cursor, state, *counts, recipient = row
    return Subscription(
        id,
        app,
        created_at,
        Topic.parse(topic),
        Destination(url, format, tuple(map(tuple, json.loads(headers)))),
        cursor,
        State(state),
        History(*counts[: len(History._fields)]),
        Tally(*counts[len(History._fields) :]),
        Recipient.load(recipient) if recipient else None,
    )
