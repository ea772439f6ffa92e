"""An action is one operation: it authorises, validates, asks the budget, and then does its work."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import isawaitable
from typing import Generic, TypeVar

from relay.auth.callers import Caller, Tier, authorise
from relay.base.fields import Field, read_fields
from relay.budget.rule import WorkClass
from relay.hub import Hub

T = TypeVar("T", covariant=True)


@dataclass(frozen=True)
class Created(Generic[T]):
    """A result that did not exist before this call."""

    value: T


@dataclass(frozen=True)
class Accepted(Generic[T]):
    """A result whose work goes on after this call."""

    value: T


@dataclass(frozen=True)
class Action(Generic[T]):
    work: Callable[..., T]  # which may be a coroutine function
    tiers: frozenset[Tier]
    work_class: WorkClass
    fields: tuple[Field, ...]

    @property
    def name(self) -> str:
        return self.work.__name__

    @property
    def summary(self) -> str:
        return " ".join((self.work.__doc__ or "").split())

    @property
    def list_fields(self) -> list[str]:
        return [field.name for field in self.fields if field.schema.get("type") == "array"]

    def __call__(self, hub: Hub, who: Caller, given: Mapping[str, object] | None = None) -> T:
        authorise(who, self.tiers, hub.settings)
        fields = read_fields(self.fields, given or {})
        source = fields.get("source") if self.work_class.bytes else None
        hub.budget.admit(who.name, self.work_class, self.name, source or who.name)
        return self.work(hub, who, **fields)


def action(
    tiers: frozenset[Tier], work_class: WorkClass, *fields: Field
) -> Callable[[Callable[..., T]], Action[T]]:
    """Declare who may call a function of (hub, who, **fields), and how the budget treats it.

    Its docstring is published, and so is its return type, as a schema.
    """
    assert isinstance(work_class, WorkClass)
    return lambda work: Action(work, tiers, work_class, fields)


def value_of(result: object) -> object:
    return result.value if isinstance(result, Created | Accepted) else result


async def finished(result: object) -> object:
    """What an action returns, once it has done any waiting."""
    return await result if isawaitable(result) else result
