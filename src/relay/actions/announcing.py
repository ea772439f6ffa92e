"""relay's own events. They hold ids and statuses, and never a URL or what a receiver said."""

from relay.base.errors import as_failure, log
from relay.base.records import OWN_SOURCE, Draft
from relay.base.times import HOUR
from relay.hub import Hub
from relay.store.alerts import Alert


def announce(hub: Hub, draft: Draft) -> None:
    """For news that is no alert. It never raises, since the change that it reports is made."""
    try:
        hub.append(draft)
    except Exception as error:
        log.error("Could not post %s: %s", draft.kind, as_failure(error).message)


def announce_deploy(hub: Hub, version_id: str) -> None:
    # `dedupe` alone would bring back an announcement that an admin has deleted.
    if hub.announced["deployed_version"] == version_id:
        return
    summary = f"Version {version_id} is running"

    def store() -> None:
        if not hub.events.find(OWN_SOURCE, version_id):
            hub.append(Draft(OWN_SOURCE, "relay.deployed", version_id, summary, dedupe=version_id))
        hub.announced.set(deployed_version=version_id)

    hub.db.transaction(store)


def announce_rate_limit(hub: Hub) -> None:
    """Slack says each minute that it is dropping this workspace's events."""
    summary = "Slack dropped events, since this workspace sent over 30,000 in an hour"

    def store() -> None:
        hub.alerts.post(Alert("slack.rate_limited", "Slack", summary, {}))
        hub.announced.set(slack_rate_limited_at=hub.clock.now)

    if hub.clock.now - last_rate_limit(hub) >= HOUR:
        hub.db.transaction(store)


def announce_oversized_event(hub: Hub, limit: int) -> None:
    summary = f"relay dropped a live event from Slack, since it was over {limit // 1024} KiB"
    hub.db.transaction(lambda: hub.alerts.post(Alert("slack.too_large", "Slack", summary, {})))


def last_rate_limit(hub: Hub) -> int:
    return int(hub.announced["slack_rate_limited_at"])
