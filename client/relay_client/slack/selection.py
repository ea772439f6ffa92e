"""Which of the events that could be rebuilt from a message Slack would have sent to this app."""

from dataclasses import dataclass

from relay.base.records import EDIT, REACTION
from relay_client.slack.envelopes import Installation, rebuild
from relay_client.slack.history import Conversation
from relay_client.slack.names import BELL_EVENTS, MENTION, MPIM, PRIVATE, PUBLIC
from relay_client.slack.progress import Progress
from relay_client.types import Bell, Json


@dataclass(frozen=True)
class Wanted:
    events: tuple[str, ...] | None  # None means those that the relay has seen Slack send.
    channels: tuple[str, ...]  # Empty means all.
    own: bool  # whether the app's own posts and reactions come too


@dataclass(frozen=True)
class Selection:
    app: Installation
    wanted: Wanted
    progress: Progress

    def events_at(self, when: float) -> list[str]:
        """Return the event subscriptions that the app had at that time."""
        if self.wanted.events is not None:
            return list(self.wanted.events)
        return [name for name in BELL_EVENTS if self.progress.was_heard(name, when)]

    def envelopes(self, bell: Bell, message: Json | None, where: Conversation) -> dict[str, Json]:
        """Return the envelopes that the app should get, by the name of their subscription."""
        if message and self._is_unwanted_own_post(bell, message):
            return {}
        rebuilt = rebuild(bell, message, where, self.app)
        events = self.events_at(float(bell.event_ts or bell.ts))
        if self.wanted.events is None:
            events += _also_sent(bell, message or {}, where, events, list(rebuilt))
        chosen = {name: each for name, each in rebuilt.items() if name in events}
        edited_ts = (message or {}).get("edited", {}).get("ts")
        if MENTION in chosen and edited_ts and not self.progress.claim_mention(bell, edited_ts):
            del chosen[MENTION]
        return chosen

    def in_doubt(self, bell: Bell, message: Json, where: Conversation) -> list[str]:
        """Return the message's events that Slack may have sent, unseen, to a relay that was down.

        They are of the kinds that the relay does not know the app to subscribe to.
        """
        posted = float(bell.ts)
        if self.wanted.events is not None or not self.progress.outages.cover(posted):
            return []
        # A message that is held under a wrong guess would stay held even if its bell came.
        if where.is_guess or self._is_unwanted_own_post(bell, message):
            return []
        heard = self.events_at(posted)
        return [name for name in rebuild(bell, message, where, self.app) if name not in heard]

    def _is_unwanted_own_post(self, bell: Bell, message: Json) -> bool:
        # A reaction is its user's doing, whoever wrote the message.
        return bell.kind != REACTION and self.app.wrote(message) and not self.wanted.own


def _also_sent(
    bell: Bell, message: Json, where: Conversation, heard: list[str], rebuilt: list[str]
) -> list[str]:
    """Return the events that Slack must have sent, although the relay has not named their kind.

    A bell rings only because Slack sent something. If none of the kinds in `heard` explains it,
    the app gets all that was rebuilt, so that nothing is lost.
    """
    if bell.seq == 0:  # Catching up found it, and nothing rang.
        return []
    if bell.kind == REACTION:  # The relay names only the kinds of message event.
        return rebuilt
    # If the guess is wrong, the conversation may be of a type that the app does subscribe to.
    if where.is_guess and any(each.event in heard for each in (PUBLIC, PRIVATE, MPIM)):
        return [where.type.event]
    may_have_lost_its_mention = bell.kind == EDIT or "edited" in message
    is_explained = may_have_lost_its_mention or any(name in heard for name in rebuilt)
    return [] if is_explained else rebuilt
