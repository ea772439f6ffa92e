"""Ways to break a copy of relay, each of which the checker must notice."""

import shutil

from relay_cli.project.folder import Project
from tests.support.workerd import ROOT

# name → (file, its code, what replaces that, words of the fault that must be found)
BREAKAGES = {
    "a failed write is answered 200": (
        "relay/service.py",
        'return f"{failure.code} {failure.message}"',
        'return ""',
        "acknowledged never came",
    ),
    "a replay skips its first entry": (
        "relay/streams/manager.py",
        "framing.wanted, cursor.sent, cursor.room()",
        "framing.wanted, cursor.sent + 1, cursor.room()",
        "came after",
    ),
    "a 503 counts as delivered": (
        "relay/deliveries/attempts.py",
        "200 <= answer.status < 300",
        "answer.status in (200, 503)",
        "neither came nor died",
    ),
    "a cursor is saved before its batch is sent": (
        "relay/deliveries/sender.py",
        "self._requests_left -= max(1, batch.planned)\n",
        "self._requests_left -= max(1, batch.planned)\n"
        "        if not stored.recipient:\n"
        "            last = max((item.entry.seq for item in batch._items), default=0)\n"
        "            self._queue.change(stored.id, lambda ledger: ledger.move_cursor(last))\n",
        "neither came nor died",
    ),
    "a chat's failed message is not sent again": (
        "relay/deliveries/notifications/pace.py",
        "attempt.status in REFUSALS",
        "attempt.status in (*REFUSALS, 503)",
        "were in no message",
    ),
    "a monitor's outage is not stored": (
        "relay/monitors/table.py",
        "to_json(stored.monitor)",
        "to_json(machine.replace(stored.monitor, outage=None))",
        "was not its monitor.up",
    ),
    "a condition with != always holds": (
        "relay/base/conditions.py",
        "!= self.is_negated",
        "or self.is_negated",
        "is outside its filter",
    ),
}


def broken_copy(folder, name):
    file, code, instead, _ = BREAKAGES[name]
    shutil.copytree(ROOT / "src", folder / "src")
    shutil.copy(ROOT / "wrangler.toml", folder)
    source = (path := folder / "src" / file).read_text()
    assert source.count(code) == 1, f"{file} has changed, so this breaks nothing"
    path.write_text(source.replace(code, instead))
    return Project(folder)
