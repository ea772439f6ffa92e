"""Which sources are hooks'. Once one has taken a webhook, it stays reserved and private."""

from functools import cached_property

from relay.auth.registry import Registry
from relay.base.logs import Filter
from relay.base.records import SHARED_NAMES
from relay.base.settings import Settings, hook_variable
from relay.store.database import Database
from relay.store.events import EventLog
from relay.store.topics import Span


class HookSources:
    def __init__(
        self, db: Database, settings: Settings, registry: Registry, events: EventLog
    ) -> None:
        self._db = db
        self._settings = settings
        self._registry = registry
        self._events = events
        db.on_rollback(self.forget)

    @cached_property
    def taken(self) -> set[str]:
        return {source for (source,) in self._db.query("SELECT source FROM hook_sources")}

    @cached_property
    def clashes(self) -> dict[str, str]:
        """By hook, why it is disabled: its id was in use before it was declared."""
        found = {hook: self.clash(hook) for hook in sorted(self._settings.hook_ids)}
        return {hook: why for hook, why in found.items() if why}

    def clash(self, hook: str) -> str | None:
        """Why no hook can have this id, if none can."""
        use = "" if hook in self.taken else self._other_use(hook)
        if not use:
            return None
        return f"{hook_variable(hook)} clashes with {use}. Give the hook another id."

    @property
    def reserved(self) -> frozenset[str]:
        return frozenset(self.taken | (self._settings.hook_ids - self.clashes.keys()))

    def take(self, source: str) -> None:
        """Call it in the transaction that stores the source's first payload."""
        if source not in self.taken:
            self._db.execute("INSERT OR IGNORE INTO hook_sources (source) VALUES (?)", source)
            taken = self.taken
            self._db.after_commit(lambda: taken.add(source))

    def forget(self) -> None:
        """Call it after an import, which can make a hook's id clash, or end a clash."""
        vars(self).pop("taken", None)
        vars(self).pop("clashes", None)

    def _other_use(self, source: str) -> str:
        if source in SHARED_NAMES or self._registry.get(source):
            return f"the app or person {source}"
        newest = self._events.walk(Filter.of(source, None), Span(self._events.latest + 1, 0), 1)
        # A search stops early only if the source has very many kinds, so that counts as a use too.
        return f"the events of the source {source}" if newest.entries or newest.through else ""
