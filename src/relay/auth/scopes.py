"""The one place that decides which entries a caller may see.

Whatever reads a log, for a caller or for an app's subscription, does so with a filter from here.
"""

from relay.auth.callers import Caller, Scope, Tier
from relay.auth.hook_sources import HookSources
from relay.auth.registry import Registry
from relay.base.errors import Forbidden
from relay.base.logs import EVERYTHING, Filter, LogName
from relay.base.records import OWN_SOURCE
from relay.base.settings import Settings


class Scopes:
    def __init__(self, settings: Settings, registry: Registry, hooks: HookSources) -> None:
        self._settings = settings
        self._registry = registry
        self._hooks = hooks

    def require(self, who: Caller, log: LogName, asked: Filter = EVERYTHING) -> Filter:
        """As `narrow`, but naming what is outside the scope is refused."""
        narrowed = self.narrow(who, log, asked)
        if outside := (asked.sources or frozenset()) - (narrowed.sources or frozenset()):
            what = log.source_word
            whose = f"{who.name}'s scope" if who.name else "what is public"
            raise Forbidden(f"The {what} {min(outside)} is outside {whose}.", field=what)
        shuns_hooks = narrowed.content and narrowed.content.shuns_hooks
        if shuns_hooks and asked.sources and (hooks := self.hooks_among(asked.sources)):
            source = min(hooks)
            raise Forbidden(
                f"where would reveal {source}'s payloads, which are for admins, "
                f"and for tokens whose scope names {source}.",
                field="where",
            )
        if log is LogName.BELL and narrowed.sources == frozenset():
            raise Forbidden(
                f"{who.name}'s scope has no channels, so it cannot read bells.", field="channel"
            )
        return narrowed

    def narrow(self, who: Caller, log: LogName, asked: Filter = EVERYTHING) -> Filter:
        if asked.content:
            # A scope allows the payloads of its sources, and the filter is limited to those below.
            sees_payloads = who.tier is Tier.ADMIN or who.scope is not None
            asked = asked._replace(content=asked.content._replace(sees_payloads=sees_payloads))
        if who.tier is not Tier.ANON:
            return _within(asked, who.scope, log)
        public = self._settings.public
        if not public.everything:
            return _within(asked, Scope(sources=public.sources), log)
        # To strangers, these look like sources without events. That includes a disabled hook's id.
        private = frozenset({OWN_SOURCE, *self._hooks.taken, *self._settings.hook_ids})
        return asked._replace(hidden=private - public.sources)

    def allowed_to(self, app: str, log: LogName) -> list[str] | None:
        """The sources or channels in an app's scope, or None without one."""
        scope = self._registry.scope_of(app)
        return None if scope is None else sorted(scope.in_log(log))

    def of_subscription(self, asked: Filter, log: LogName, allowed: list[str] | None) -> Filter:
        """A subscription gets a hook's events only if it names that source."""
        is_open = log is LogName.EVENT and asked.sources is None
        hidden = self._hooks.reserved if is_open else frozenset()
        return asked.within(Filter(None if allowed is None else frozenset(allowed), None, hidden))

    def of_notification(self, asked: Filter, allowed: list[str] | None) -> Filter:
        """It gets what the timeline would show its owner."""
        if allowed is None:
            return asked
        content = asked.content and asked.content._replace(sees_payloads=True)
        return asked._replace(content=content).within(Filter(frozenset(allowed)))

    def hooks_among(self, sources: frozenset[str] | None) -> frozenset[str]:
        """None stands for all sources."""
        return self._hooks.reserved if sources is None else sources & self._hooks.reserved

    def may_read_payloads(self, who: Caller, source: str) -> bool:
        return who.tier is Tier.ADMIN or (who.scope is not None and source in who.scope.sources)


def _within(asked: Filter, scope: Scope | None, log: LogName) -> Filter:
    if scope is None:
        return asked
    allowed = scope.in_log(log)
    return asked._replace(sources=allowed if asked.sources is None else asked.sources & allowed)
