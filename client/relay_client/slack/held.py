"""Messages from an outage of the relay that the app may or may not subscribe to.

The relay learns which kinds of event the app subscribes to only by seeing Slack send them, so it
cannot know of a kind whose first message came while it was down. Such a message is held until the
relay sees its kind. Messages from other times are never held: Slack did not send those, and an app
that subscribes later must not be given them.
"""

import logging
from collections import Counter

from relay_client.slack.envelopes import key_of
from relay_client.slack.progress import Job, Progress

# A kind that had this many messages in outages and none outside them is not subscribed to.
MOST_OF_A_KIND = 100
HELD_DAYS = 7  # after which the app is taken not to have subscribed

log = logging.getLogger(__name__)


class HeldMessages:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._unreported: Counter[str] = Counter()  # the messages found in this round, by kind

    def admit(self, kinds: list[str]) -> list[str]:
        """Count a message of these kinds, and return those for which it can be held."""
        self._unreported.update(kinds)
        held = Counter(kind for job in self._progress.held.values() for kind in job.held_for)
        return [kind for kind in kinds if held[kind] < MOST_OF_A_KIND]

    def report(self) -> None:
        for kind, count in self._unreported.items():
            log.warning(
                "%d messages from an outage of the relay would be %s events, which Slack has not "
                "been seen to send this app. Up to %d are handled if it sends one within %d days, "
                "or once the option `events` or --hear names that kind.",
                *(count, kind, MOST_OF_A_KIND, HELD_DAYS),
            )
        self._unreported.clear()

    def review(self, now: float) -> None:
        """Begin the messages whose kind has now been seen, and drop those that are too old."""
        progress, dropped = self._progress, 0
        for key, job in list(progress.held.items()):
            posted = float(job.bell.ts)
            if now - posted > HELD_DAYS * 86_400:
                del progress.held[key]
                dropped += 1
            elif key not in progress.unfinished:
                self._release_if_heard(job, posted)
        if dropped:
            progress.save()
            log.info("%d held messages are dropped, since Slack never sent their kind.", dropped)

    def _release_if_heard(self, job: Job, posted: float) -> None:
        unheard = [kind for kind in job.held_for if not self._progress.was_heard(kind, posted)]
        if unheard != job.held_for:
            job.held_for = unheard
            del self._progress.held[key_of(job.bell)]
            self._progress.begin(job)
