"""A relay's API and streams."""

import json
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO, Literal, Self, cast

import httpx

from relay.base.limits import MAX_PAGE
from relay_client import finding, publishing, types
from relay_client.calls import api_path
from relay_client.endpoint import Endpoint, new_message_id
from relay_client.errors import Refused
from relay_client.monitors import MonitorCalls
from relay_client.network import tidy_url
from relay_client.notifications import NotificationCalls
from relay_client.session import DEFAULT_TIMEOUT_SEC, OnRetry, Patience, Session, Timeout
from relay_client.streams.filters import content_in, fixed_time, names_in
from relay_client.streams.stream import OnConnection, Stream, Transport
from relay_client.types import Bell, Event, Gap, Json, OneOrMore

Names = Sequence[str] | None


class Relay(MonitorCalls, NotificationCalls):
    """One relay, for asyncio. Use it with `async with`, or call `aclose`.

    Give a `token`, or an `app` and its `key` to sign with, or neither for a public relay. `timeout`
    and `transport` are as in httpx. `on_retry` hears of each outage or spent budget that a call
    waits out.

    Every method raises Refused when the relay says no, Unreachable when no answer comes, and
    Misconfigured for an argument that cannot be sent. Each waits out a rate limit.
    """

    def __init__(
        self,
        url: str,
        token: str = "",
        *,
        app: str = "",
        key: str = "",
        timeout: Timeout = DEFAULT_TIMEOUT_SEC,
        transport: httpx.AsyncBaseTransport | None = None,
        on_retry: OnRetry | None = None,
    ) -> None:
        self.url, self.app = tidy_url(url), app.strip()
        endpoint = Endpoint(self.url, token.strip(), self.app, key.strip())
        self.session = Session(endpoint, timeout, transport, on_retry)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Close its connections. A stream that is still being read raises Misconfigured."""
        await self.session.aclose()

    # Any call

    async def call(self, method: str, path: str, /, **fields: Any) -> Json:
        """Make any call of the API. Fields are the body of a POST, PUT or PATCH, else the query."""
        return cast(Json, await self.session.call(method, path, fields))

    async def request(
        self, method: str, target: str, body: bytes = b"", headers: Mapping[str, str] | None = None
    ) -> httpx.Response:
        """Send exact bytes to a path with its query, once, and return the response if it is 2xx."""
        return await self.session.send(method, target, body, headers or {})

    # Streams

    async def bells(
        self,
        *,
        kind: OneOrMore = None,
        channel: OneOrMore = None,
        after: int | None = None,
        since: str | None = None,
        cursor: str | Path | None = None,
        transport: Transport | None = None,
        on_connection: OnConnection | None = None,
    ) -> AsyncGenerator[Bell | Gap]:
        """As `events`, for Slack's bells. Only those of new messages come, unless `kind` says."""
        stream = Stream(
            self.session,
            "bell",
            kind=kind,
            channel=channel,
            after=after,
            since=since,
            cursor=cursor,
            transport=transport,
            on_connection=on_connection,
        )
        async with aclosing(stream.frames()) as frames:
            async for frame in frames:
                yield Gap() if frame["type"] == "gap" else Bell.from_frame(frame)

    async def events(
        self,
        *,
        q: str | None = None,
        where: OneOrMore = None,
        source: OneOrMore = None,
        kind: OneOrMore = None,
        after: int | None = None,
        since: str | None = None,
        cursor: str | Path | None = None,
        transport: Transport | None = None,
        on_connection: OnConnection | None = None,
    ) -> AsyncGenerator[Event | Gap]:
        """Yield events as they come, for ever, and a Gap where some are no longer to be had.

        It starts after the id `after`, or else where the file `cursor` left off, or else at the
        time `since`, or else now. The cursor is saved when the loop comes back for the next item.
        It reconnects through any outage, and raises only what trying again cannot mend.
        """
        stream = Stream(
            self.session,
            "event",
            q=q,
            where=where,
            source=source,
            kind=kind,
            after=after,
            since=since,
            cursor=cursor,
            transport=transport,
            on_connection=on_connection,
        )
        async with aclosing(stream.frames()) as frames:
            async for frame in frames:
                yield Gap() if frame["type"] == "gap" else Event.from_frame(frame)

    # Posting

    async def post_event(
        self,
        *,
        kind: str,
        subject: str,
        summary: str,
        source: str | None = None,
        link: str | None = None,
        data: Mapping[str, Any] | None = None,
        occurred_at: str | datetime | None = None,
        dedupe: str | None = None,
    ) -> types.EventDict:
        """Post an event, and return it as stored. Only an admin needs to give `source`.

        It tries again through an outage of about 15 s, and the event is stored once.
        """
        if isinstance(occurred_at, datetime):
            occurred_at = occurred_at.isoformat()
        fields = {"source": source, "kind": kind, "subject": subject, "summary": summary}
        fields |= {"link": link, "occurred_at": occurred_at, "dedupe": self._dedupe_key(dedupe)}
        body = fields | {"data": dict(data) if isinstance(data, Mapping) else data}
        return cast(
            types.EventDict, await self.session.call("POST", "/api/events", body, Patience.OUTAGES)
        )

    async def publish(
        self,
        kind: str,
        text: str | BinaryIO = "",
        *,
        source: str | None = None,
        link: str | None = None,
        dedupe: str | None = None,
    ) -> types.EventDict:
        """Post plain text, or all that a binary file gives, and try again as `post_event` does.

        Its first line is the subject. Of a long text, only the first line and the end are sent.
        """
        path = f"/api/publish/{publishing.checked_kind(kind)}"
        fields = {"source": source, "link": link, "dedupe": self._dedupe_key(dedupe or None)}
        pieces = [text] if isinstance(text, str) else publishing.pieces_of(text)
        body = publishing.fitted(pieces)
        event = await self.session.call("POST", path, fields, Patience.OUTAGES, text=body)
        return cast(types.EventDict, event)

    def _dedupe_key(self, given: str | None) -> str | None:
        """Make up a key if none is given, so that a post that is tried again is stored once.

        A signed post needs none, since the relay knows a repeat by its message's id.
        """
        return new_message_id() if given is None and not self.app else given

    # Finding events

    async def list_events(
        self,
        *,
        q: str | None = None,
        where: OneOrMore = None,
        source: OneOrMore = None,
        kind: OneOrMore = None,
        since: str | None = None,
        until: str | None = None,
        limit: int | None = None,
        before: int | None = None,
        after: int | None = None,
    ) -> types.EventPage:
        """Return up to `limit` events: newest first, or oldest first with `after`.

        `q` holds words that must all occur, and `where` conditions that must all hold, such as
        `ref=refs/heads/main`. `since` and `until` are times, dates in UTC, or ages such as `7d`.
        A search stops after 20,000 events or 80 MiB, so go on until `next` is None.
        """
        query = content_in(q, where) | names_in(source=source, kind=kind)
        query |= {"since": since, "until": until}
        place = {"limit": limit, "before": before, "after": after}
        return await finding.fill_page(self.session, query | place)

    async def all_events(
        self,
        *,
        q: str | None = None,
        where: OneOrMore = None,
        source: OneOrMore = None,
        kind: OneOrMore = None,
        since: str | None = None,
        until: str | None = None,
    ) -> AsyncGenerator[types.EventDict]:
        """Yield every stored event that matches, oldest first. It waits out a short outage."""
        query = content_in(q, where) | names_in(source=source, kind=kind)
        query |= {"limit": MAX_PAGE, "after": 0}
        query |= {"since": fixed_time("since", since), "until": fixed_time("until", until)}
        while query["after"] is not None:
            page = await self.session.call("GET", "/api/events", query, Patience.OUTAGES)
            for event in page["events"]:
                yield event
            query["after"] = page["next"]

    async def wait_for_event(
        self,
        *,
        q: str | None = None,
        where: OneOrMore = None,
        source: OneOrMore = None,
        kind: OneOrMore = None,
        since: str | None = None,
        after: int | None = None,
        timeout_sec: float | None = None,
    ) -> types.Awaited:
        """Wait for the first match from now on, or from `after` or `since`, through any outage.

        Returns `(event, after)`. On a timeout `event` is None, and `after` is what to pass next.
        """
        query = content_in(q, where) | names_in(source=source, kind=kind)
        query |= {"since": fixed_time("since", since)}
        return await finding.wait_for_event(self.session, query, after, timeout_sec)

    async def latest_event_id(self) -> int:
        """Return an id that only events from now on will be above, to pass as `after`."""
        return await finding.latest_id(self.session, Patience.RATE_LIMITS)

    async def get_event(self, event_id: int) -> types.EventDict:
        """Return one event. One that is deleted, or outside the scope, is refused with 404."""
        return cast(types.EventDict, await self._api("GET", "events", event_id))

    async def delete_event(self, event_id: int) -> None:
        """Delete an event for good, with its payload and its deliveries. For admins."""
        await self._api("DELETE", "events", event_id)

    async def list_sources(self) -> types.SourceList:
        """Return the 50 sources that posted last, each with its 10 most frequent kinds."""
        return cast(types.SourceList, await self._api("GET", "sources"))

    async def find_unknown_sources(self, source: str | Sequence[str]) -> types.UnknownSourceList:
        """Return those of some names that no source has, each with the nearest that one does."""
        found = await self._api("GET", "sources", "unknown", **names_in(source=source))
        return cast(types.UnknownSourceList, found)

    # Backup and clean-up, for admins. These wait out the daily budget, until midnight UTC.

    async def export_all(self) -> AsyncGenerator[Json]:
        """Yield the records of a whole backup. Write each as a line of JSON."""
        from relay_client.backup import exporting  # Few programs need backups' rules loaded.

        async with aclosing(exporting.export_all(self.session)) as records:
            async for record in records:
                yield record

    async def import_file(
        self,
        path: str | Path,
        on_progress: Callable[[int, int], object] | None = None,
        *,
        paused: bool = False,
        new_identity_key: bool = False,
        on_checked: Callable[[types.BackupSummary], object] | None = None,
    ) -> types.Imported:
        """Restore a backup into a new relay, going on from wherever an earlier run got to.

        The whole file is checked first, and a bad line raises Misconfigured. `on_checked` is then
        given what it holds, before anything is stored. `on_progress` is given the number of records
        stored, and of records in all. With `paused`, no restored subscription sends until it is
        resumed. A relay with another RELAY_IDENTITY_KEY refuses, unless `new_identity_key` is set.
        """
        from relay_client.backup import importing

        choices = {"paused": paused, "new_identity_key": new_identity_key}
        return await importing.import_file(
            self.session, path, choices, on_checked or _ignore, on_progress or _ignore
        )

    async def abandon_import(self) -> None:
        """Keep what an unfinished import has stored, and tell streams that the rest is a gap."""
        await self._api("DELETE", "import")

    async def prune_events(
        self,
        older_than: str,
        *,
        source: OneOrMore = None,
        dry_run: bool = False,
        on_progress: Callable[[int], object] | None = None,
    ) -> int:
        """Delete the events from before a time, date or age, and return how many that was.

        With `dry_run` it only counts them. `on_progress` is given the count so far.
        """
        fields: Json = {"older_than": older_than, "dry_run": dry_run, "after": 0}
        fields |= names_in(source=source)
        pruned = 0
        while fields["after"] is not None:
            step = await self.session.call("POST", "/api/events/prune", fields, Patience.BUDGET)
            pruned += step["pruned"]
            fields["after"] = step["next"]
            if on_progress:
                on_progress(pruned)
        return pruned

    # Hooks

    async def list_hooks(self) -> types.HookList:
        """Return every hook, each with its last event. For admins."""
        return cast(types.HookList, await self._api("GET", "hooks"))

    async def get_hook(self, hook_id: str) -> types.Hook:
        """Return one hook, even if it is not set up. `problem` says if the id cannot be used."""
        return cast(types.Hook, await self._api("GET", "hooks", hook_id))

    async def get_payload(self, event_id: int) -> bytes:
        """Return the body of the webhook behind an event. An erased one is refused with 410."""
        response = await self.session.request("GET", api_path("events", event_id, "payload"), {})
        return response.content

    async def get_original(self, event_id: int) -> types.Webhook:
        """Return that body with its sender's headers, signed just now under the hook's secret."""
        response = await self.session.request("GET", api_path("events", event_id, "original"), {})
        try:
            headers = dict(json.loads(response.headers["relay-headers"]))
        except (KeyError, ValueError, TypeError):
            raise Refused(response.status_code, b"") from None
        return types.Webhook(headers, response.content)

    # The relay itself

    async def health(self) -> types.Health:
        """Return the relay's problems, warnings and usage. For users and admins."""
        return cast(types.Health, await self.session.call("GET", "/health", {}))

    async def me(self) -> types.Me:
        """Return whom this credential belongs to, and what they may read."""
        return cast(types.Me, await self._api("GET", "me"))

    async def check(
        self, on_progress: Callable[[float], object] | None = None
    ) -> types.CheckReport:
        """Check the whole storage, and return the report. `on_progress` goes from 0 to 1."""
        after = None
        while True:
            report: types.CheckReport = await self._api("GET", "check", after=after)
            if on_progress:
                on_progress(report["progress"])
            after = report["next"]
            if after is None:
                return report

    # Apps and people, for admins

    async def list_apps(self) -> types.AppList:
        """Return every app, newest first, without their keys."""
        return cast(types.AppList, await self._api("GET", "apps"))

    async def register_app(
        self, app: str, name: str | None = None, *, sources: Names = None, channels: Names = None
    ) -> types.AppWithKey:
        """Register an app, and return it with its key. An id that is taken is refused with 409.

        With `sources` or `channels` it reads only those, and `sources=[]` lets it only post.
        """
        made = await self._api(
            "POST", "apps", id=app, name=name, sources=sources, channels=channels
        )
        return cast(types.AppWithKey, made)

    async def scope_app(
        self, app: str, *, sources: Names = None, channels: Names = None
    ) -> types.App:
        """Change what an app may read, and return it. A list that is left out stays as it was."""
        changed = await self._api("PATCH", "apps", app, sources=sources, channels=channels)
        return cast(types.App, changed)

    async def preview_app_scope(
        self, app: str, *, sources: Names = None, channels: Names = None
    ) -> types.ScopePreview:
        """Count the waiting deliveries that `scope_app` would make dead, and change nothing."""
        path = "apps", app, "scope", "preview"
        counted = await self._api("POST", *path, sources=sources, channels=channels)
        return cast(types.ScopePreview, counted)

    async def unscope_app(self, app: str) -> types.App:
        """Let an app read every event, and return it."""
        return cast(types.App, await self._api("PATCH", "apps", app, unscoped=True))

    async def rotate_app(self, app: str) -> types.AppWithKey:
        """Return an app with a new key. The relay stops accepting the old one at once."""
        return cast(types.AppWithKey, await self._api("POST", "apps", app, "rotate"))

    async def revoke_app(self, app: str) -> types.App:
        """Shut an app out for good, and return it. Its waiting deliveries are never sent."""
        return cast(types.App, await self._api("POST", "apps", app, "revoke"))

    async def list_people(self) -> types.PersonList:
        """Return every person and agent, newest first, without their tokens."""
        return cast(types.PersonList, await self._api("GET", "people"))

    async def register_person(
        self, person: str, tier: str, *, sources: Names = None, channels: Names = None
    ) -> types.PersonWithToken:
        """As `register_app`, with a token. `tier` is `user`, `agent` or `admin`."""
        scope = {"sources": sources, "channels": channels}
        made = await self._api("POST", "people", id=person, tier=tier, **scope)
        return cast(types.PersonWithToken, made)

    async def scope_person(
        self, person: str, *, sources: Names = None, channels: Names = None
    ) -> types.Person:
        """Change what a person may read, and return them. A list that is left out stays."""
        changed = await self._api("PATCH", "people", person, sources=sources, channels=channels)
        return cast(types.Person, changed)

    async def unscope_person(self, person: str) -> types.Person:
        """Let a person read all that their tier allows, and return them."""
        return cast(types.Person, await self._api("PATCH", "people", person, unscoped=True))

    async def rotate_person(self, person: str) -> types.PersonWithToken:
        """Return a person with a new token. The old one stops working at once."""
        return cast(types.PersonWithToken, await self._api("POST", "people", person, "rotate"))

    async def revoke_person(self, person: str) -> types.Person:
        """Shut a person out for good, and return them."""
        return cast(types.Person, await self._api("POST", "people", person, "revoke"))

    # Subscriptions, for admins

    async def list_subscriptions(
        self,
        app: str | None = None,
        *,
        state: str | None = None,
        limit: int | None = None,
        before: int | None = None,
    ) -> types.SubscriptionPage:
        """Return a page of subscriptions, newest first: every app's, or one app's."""
        page = await self._api(
            "GET", "subscriptions", app=app, state=state, limit=limit, before=before
        )
        return cast(types.SubscriptionPage, page)

    async def all_subscriptions(
        self, app: str | None = None, *, state: str | None = None
    ) -> AsyncGenerator[types.Subscription]:
        """Yield the subscriptions of every page, newest first."""
        before = None
        while True:
            page = await self.list_subscriptions(app, state=state, limit=MAX_PAGE, before=before)
            for subscription in page["subscriptions"]:
                yield subscription
            before = page["next"]
            if before is None:
                return

    async def find_subscription(self, subscription_id: int) -> types.Subscription | None:
        """Return a subscription by its id alone, or None. The calls below also need its `app`."""
        page = await self.list_subscriptions(limit=1, before=subscription_id + 1)
        return next((each for each in page["subscriptions"] if each["id"] == subscription_id), None)

    async def subscribe(
        self,
        app: str,
        url: str,
        *,
        source: OneOrMore = None,
        kind: OneOrMore = None,
        q: str | None = None,
        where: OneOrMore = None,
        after: int | None = None,
        since: str | None = None,
        format: Literal["relay", "original"] | None = None,
        headers: dict[str, str] | None = None,
    ) -> types.Subscription:
        """Have the relay post what matches to `url`, from now or from `after` or `since`.

        Give a source, a kind or both. Returns the subscription, also if it was there already.
        """
        fields = content_in(q, where) | names_in(source=source, kind=kind)
        fields |= {"url": url, "after": after, "since": since}
        made = await self._api(
            "POST", "apps", app, "subscriptions", **fields, format=format, headers=headers
        )
        return cast(types.Subscription, made)

    async def get_subscription(
        self, app: str, subscription_id: int
    ) -> types.SubscriptionWithAttempts:
        """Return a subscription with its last 20 attempts."""
        found = await self._api("GET", "apps", app, "subscriptions", subscription_id)
        return cast(types.SubscriptionWithAttempts, found)

    async def update_subscription(
        self,
        app: str,
        subscription_id: int,
        *,
        url: str | None = None,
        headers: dict[str, str] | None = None,
        paused: bool | None = None,
    ) -> types.Subscription:
        """Change a subscription's URL, replace its headers, or pause or resume it."""
        path = "apps", app, "subscriptions", subscription_id
        changed = await self._api("PATCH", *path, url=url, headers=headers, paused=paused)
        return cast(types.Subscription, changed)

    async def test_subscription(self, app: str, subscription_id: int) -> types.Attempt:
        """Send a signed test now, and return the attempt. A failure is its `error`, not raised."""
        made = await self._api("POST", "apps", app, "subscriptions", subscription_id, "test")
        return cast(types.Attempt, made)

    async def replay_subscription(
        self,
        app: str,
        subscription_id: int,
        *,
        after: int | None = None,
        since: str | None = None,
        until: str | None = None,
    ) -> types.Subscription:
        """Have what matches sent again, from an id or a time, and return the subscription."""
        path = "apps", app, "subscriptions", subscription_id, "replay"
        replaying = await self._api("POST", *path, after=after, since=since, until=until)
        return cast(types.Subscription, replaying)

    async def unsubscribe(self, app: str, subscription_id: int) -> None:
        """Remove a subscription, and its deliveries with it."""
        await self._api("DELETE", "apps", app, "subscriptions", subscription_id)

    # Deliveries, for admins

    async def list_deliveries(
        self,
        *,
        status: str | None = None,
        app: str | None = None,
        subscription_id: int | None = None,
        limit: int | None = None,
        before: str | None = None,
    ) -> types.DeliveryPage:
        """Return a page of the deliveries that have failed, and count those not yet tried."""
        page = await self._api(
            "GET",
            "deliveries",
            status=status,
            app=app,
            subscription=subscription_id,
            limit=limit,
            before=before,
        )
        return cast(types.DeliveryPage, page)

    async def retry_delivery(self, delivery_id: int) -> types.Delivery:
        """Make a delivery due now, and return it. One that has arrived is refused with 409."""
        return cast(types.Delivery, await self._api("POST", "deliveries", delivery_id, "retry"))

    async def retry_app_deliveries(
        self, app: str, *, subscription_id: int | None = None
    ) -> types.Retried:
        """Make all of an app's failed deliveries due now, or one subscription's, and count them."""
        path = "apps", app, "deliveries", "retry"
        return cast(types.Retried, await self._api("POST", *path, subscription=subscription_id))

    async def clear_dead_deliveries(
        self, app: str, *, subscription_id: int | None = None
    ) -> types.Cleared:
        """Forget an app's dead deliveries, or one subscription's, for good, and count them."""
        path = "apps", app, "deliveries", "clear"
        return cast(types.Cleared, await self._api("POST", *path, subscription=subscription_id))


def _ignore(*progress: object) -> None:
    pass
