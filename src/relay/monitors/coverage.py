"""Whether a filter on content would let a monitor's alerts through. This does no I/O."""

from relay.base.conditions import Value
from relay.base.content import Content, Excerpt, folded
from relay.base.records import OWN_SOURCE
from relay.monitors.monitor import RunOutcome
from relay.monitors.wording import DOWN, down_subject

_REASONS = (RunOutcome.FAILED, RunOutcome.MISSED, RunOutcome.UNFINISHED)


def covers(content: Content | None, monitor_id: str) -> bool:
    """One reason for being down is enough, since a filter on the reason is someone's choice."""
    if content is None:
        return True
    return any(content.accepts(_sample_alert(content, monitor_id, each)) for each in _REASONS)


def _sample_alert(content: Content, monitor_id: str, reason: RunOutcome) -> Excerpt:
    """What `content` would read of a `monitor.down`. Its summary varies, so that is left out."""
    data: dict[tuple[str, ...], Value] = {
        ("alert",): "true",
        ("monitor",): monitor_id,
        ("reason",): reason.value,
    }
    text = folded(f"{OWN_SOURCE} {DOWN} {down_subject(monitor_id, reason)}")
    fields = {condition.path: data.get(condition.path) for condition in content.where}
    return Excerpt(id=0, size=0, text=text, fields=fields, is_erased=False)
