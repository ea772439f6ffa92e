"""`Relay`'s methods for monitors. Admins manage them all, and an app or an agent its own."""

from typing import cast

from relay_client import types
from relay_client.calls import Calls


class MonitorCalls(Calls):
    async def list_monitors(self) -> types.MonitorList:
        """Return the monitors, those that are down first."""
        return cast(types.MonitorList, await self._api("GET", "monitors"))

    async def put_monitor(
        self,
        monitor_id: str,
        *,
        every: str | None = None,
        cron: str | None = None,
        tz: str | None = None,
        grace: str | None = None,
        failures: int | None = None,
    ) -> types.MonitorWithRuns:
        """Create a monitor or change it, and return it. What is left out stays as it is.

        Give `every`, such as `15m`, or `cron` with its `tz`, which is UTC at first.
        """
        given = {"every": every, "cron": cron, "tz": tz, "grace": grace, "failures": failures}
        return cast(types.MonitorWithRuns, await self._api("PUT", "monitors", monitor_id, **given))

    async def get_monitor(self, monitor_id: str) -> types.MonitorWithRuns:
        """Return a monitor with its last 20 runs, and the end of its last output."""
        return cast(types.MonitorWithRuns, await self._api("GET", "monitors", monitor_id))

    async def update_monitor(self, monitor_id: str, *, paused: bool) -> types.MonitorWithRuns:
        """Pause a monitor, or resume it with its clock started afresh."""
        changed = await self._api("PATCH", "monitors", monitor_id, paused=paused)
        return cast(types.MonitorWithRuns, changed)

    async def rotate_monitor(self, monitor_id: str) -> types.MonitorWithRuns:
        """Return a monitor with a new ping URL. The old one stops working at once."""
        rotated = await self._api("POST", "monitors", monitor_id, "rotate")
        return cast(types.MonitorWithRuns, rotated)

    async def remove_monitor(self, monitor_id: str) -> None:
        """Remove a monitor, with its runs and its output."""
        await self._api("DELETE", "monitors", monitor_id)
