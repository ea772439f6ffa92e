"""The library without `async`.

with Relay(url, token) as relay:
    for item in relay.events(cursor="events.cursor"):
        ...
"""

import functools
import weakref
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import httpx

from relay_client import api
from relay_client.session import DEFAULT_TIMEOUT_SEC, OnRetry, Timeout
from relay_client.sync.loop import BackgroundLoop

__all__ = ["Relay"]

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[api.Relay, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Relay", P], T]:
    @functools.wraps(method)
    def call(self: "Relay", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._loop.run(method(self._relay, *args, **kwargs))

    return call


def _iterating(
    method: Callable[Concatenate[api.Relay, P], AsyncGenerator[T]],
) -> Callable[Concatenate["Relay", P], Generator[T]]:
    @functools.wraps(method)
    def call(self: "Relay", /, *args: P.args, **kwargs: P.kwargs) -> Generator[T]:
        yield from self._loop.iterate(method(self._relay, *args, **kwargs))

    return call


class Relay:
    """One relay, with the arguments, methods and errors of `relay_client.Relay`, but blocking.

    Use it with `with`, or call `close`. Its streams are plain iterators. Several threads can share
    it. It keeps streams alive in a thread of its own, which also runs callbacks such as
    `on_connection`, so those must be quick, and cannot call its methods.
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
        self._relay = api.Relay(
            url, token, app=app, key=key, timeout=timeout, transport=transport, on_retry=on_retry
        )
        self.url, self.app = self._relay.url, self._relay.app
        self._loop = BackgroundLoop(self._relay.aclose)
        self._close = weakref.finalize(self, self._loop.close)  # at the latest, as Python exits

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """End the streams, close the connections and stop the thread."""
        self._close()

    call = _blocking(api.Relay.call)
    request = _blocking(api.Relay.request)
    bells = _iterating(api.Relay.bells)
    events = _iterating(api.Relay.events)
    post_event = _blocking(api.Relay.post_event)
    publish = _blocking(api.Relay.publish)
    list_events = _blocking(api.Relay.list_events)
    all_events = _iterating(api.Relay.all_events)
    wait_for_event = _blocking(api.Relay.wait_for_event)
    latest_event_id = _blocking(api.Relay.latest_event_id)
    get_event = _blocking(api.Relay.get_event)
    delete_event = _blocking(api.Relay.delete_event)
    list_sources = _blocking(api.Relay.list_sources)
    find_unknown_sources = _blocking(api.Relay.find_unknown_sources)
    export_all = _iterating(api.Relay.export_all)
    import_file = _blocking(api.Relay.import_file)
    abandon_import = _blocking(api.Relay.abandon_import)
    prune_events = _blocking(api.Relay.prune_events)
    list_hooks = _blocking(api.Relay.list_hooks)
    get_hook = _blocking(api.Relay.get_hook)
    get_payload = _blocking(api.Relay.get_payload)
    get_original = _blocking(api.Relay.get_original)
    health = _blocking(api.Relay.health)
    me = _blocking(api.Relay.me)
    check = _blocking(api.Relay.check)
    list_apps = _blocking(api.Relay.list_apps)
    register_app = _blocking(api.Relay.register_app)
    scope_app = _blocking(api.Relay.scope_app)
    preview_app_scope = _blocking(api.Relay.preview_app_scope)
    unscope_app = _blocking(api.Relay.unscope_app)
    rotate_app = _blocking(api.Relay.rotate_app)
    revoke_app = _blocking(api.Relay.revoke_app)
    list_people = _blocking(api.Relay.list_people)
    register_person = _blocking(api.Relay.register_person)
    scope_person = _blocking(api.Relay.scope_person)
    unscope_person = _blocking(api.Relay.unscope_person)
    rotate_person = _blocking(api.Relay.rotate_person)
    revoke_person = _blocking(api.Relay.revoke_person)
    list_subscriptions = _blocking(api.Relay.list_subscriptions)
    all_subscriptions = _iterating(api.Relay.all_subscriptions)
    find_subscription = _blocking(api.Relay.find_subscription)
    subscribe = _blocking(api.Relay.subscribe)
    get_subscription = _blocking(api.Relay.get_subscription)
    update_subscription = _blocking(api.Relay.update_subscription)
    test_subscription = _blocking(api.Relay.test_subscription)
    replay_subscription = _blocking(api.Relay.replay_subscription)
    unsubscribe = _blocking(api.Relay.unsubscribe)
    list_deliveries = _blocking(api.Relay.list_deliveries)
    retry_delivery = _blocking(api.Relay.retry_delivery)
    retry_app_deliveries = _blocking(api.Relay.retry_app_deliveries)
    clear_dead_deliveries = _blocking(api.Relay.clear_dead_deliveries)
    list_notifications = _blocking(api.Relay.list_notifications)
    add_notification = _blocking(api.Relay.add_notification)
    get_notification = _blocking(api.Relay.get_notification)
    update_notification = _blocking(api.Relay.update_notification)
    test_notification = _blocking(api.Relay.test_notification)
    remove_notification = _blocking(api.Relay.remove_notification)
    list_monitors = _blocking(api.Relay.list_monitors)
    put_monitor = _blocking(api.Relay.put_monitor)
    get_monitor = _blocking(api.Relay.get_monitor)
    update_monitor = _blocking(api.Relay.update_monitor)
    rotate_monitor = _blocking(api.Relay.rotate_monitor)
    remove_monitor = _blocking(api.Relay.remove_monitor)
