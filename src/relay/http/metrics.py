"""/metrics, in Prometheus's text format."""

from collections.abc import Iterator, Mapping

from relay.actions import status
from relay.base.web import Response, text_response
from relay.http.api import HealthCall
from relay.http.handler import InObject


class Metrics(HealthCall):
    def __init__(self) -> None:
        super().__init__(status.measure)

    async def serve(self, call: InObject) -> Response:
        lines = _lines(status.measure(call.hub, self.identify(call)))
        return text_response(
            "".join(f"{line}\n" for line in lines), "text/plain; version=0.0.4; charset=utf-8"
        )


def _lines(measured: status.Measures) -> Iterator[str]:
    budgets = measured.budgets
    yield from _gauge("up", "1 unless /health has problems.", "", {"": int(measured.ok)})
    yield from _gauge("latest_seq", "The highest seq given out.", "log", measured.latest)
    yield from _gauge(
        "connections", "Open streams and waiting calls.", "transport", measured.connections
    )
    yield from _gauge(
        "deliveries", "Deliveries that have not arrived.", "status", measured.deliveries
    )
    yield from _gauge(
        "subscriptions",
        "Subscriptions of apps that are not revoked.",
        "state",
        measured.subscriptions,
    )
    yield from _gauge("monitors", "Monitors of jobs.", "state", measured.monitors)
    used = {name: usage.used for name, usage in budgets.items()}
    limits = {name: usage.limit for name, usage in budgets.items() if usage.limit}
    yield from _gauge("budget_used", "Rows today, and bytes stored.", "budget", used)
    yield from _gauge("budget_limit", "Absent where it is lifted.", "budget", limits)


def _gauge(name: str, about: str, label: str, values: Mapping[str, int]) -> Iterator[str]:
    yield f"# HELP relay_{name} {about}"
    yield f"# TYPE relay_{name} gauge"
    for key, value in values.items():
        yield f'relay_{name}{{{label}="{key}"}} {value}' if label else f"relay_{name} {value}"
