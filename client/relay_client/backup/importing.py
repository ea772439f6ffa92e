"""Sending a checked file to a relay, from wherever an earlier run got to."""

import asyncio
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from relay_client.backup.batches import batches
from relay_client.backup.contents import Contents
from relay_client.backup.file import BackupFile, Checked, open_backup
from relay_client.errors import Misconfigured
from relay_client.session import Patience, Session
from relay_client.types import Imported, Undelivered

OnProgress = Callable[[int, int], object]  # records stored, and records in all


async def import_file(session: Session, path: str | Path, on_progress: OnProgress) -> Imported:
    with open_backup(path) as file:
        checked = await asyncio.to_thread(file.check)
        stored_before = await _send(session, file, checked, on_progress)
    contents = checked.contents
    return Imported(
        full=contents.is_full,
        records=contents.counts.total(),
        stored_before=stored_before,
        events=contents.counts["event"],
        payloads=contents.counts["payload"],
        subscriptions=contents.counts["subscription"],
        hooks_without_secrets=await _without_secrets(session, contents.hooks),
        apps=await _working_again(session, "apps", contents),
        people=await _working_again(session, "people", contents),
        dead=[
            Undelivered(number, contents.subscriptions[number].app, deliveries)
            for number, deliveries in sorted(contents.undelivered.items())
        ],
    )


async def _send(
    session: Session, file: BackupFile, checked: Checked, on_progress: OnProgress
) -> int:
    """Returns how many records the relay had already."""

    async def post(path: str, **fields: object) -> int:
        answer = await session.call(
            "POST", path, {"file": checked.digest, **fields}, Patience.BUDGET
        )
        on_progress(answer["imported"], total)
        return int(answer["imported"])

    contents, total = checked.contents, checked.contents.counts.total()
    done = before = await post(
        "/api/import", last_id=contents.last_id, key_epoch=contents.key_epoch
    )
    while done < total:
        for batch in batches(record for _, record in islice(file.records(), done, total)):
            expected = done + len(batch)
            if (done := await post("/api/import/records", start=done, records=batch)) != expected:
                break  # Another run of the same import is ahead.
        else:
            if done < total:
                raise Misconfigured(f"{file.name} changed while it was being imported.")
    return before


async def _without_secrets(session: Session, hooks: list[str]) -> list[str]:
    listed = (await session.call("GET", "/api/hooks", {}, Patience.BUDGET))["hooks"]
    return sorted(set(hooks) - {hook["id"] for hook in listed if hook["scheme"]})


async def _working_again(session: Session, which: str, contents: Contents) -> list[str]:
    """The relay is asked, since one may have been rotated or revoked after an earlier run."""
    listed = (await session.call("GET", f"/api/{which}", {}, Patience.BUDGET))[which]
    return sorted(
        each["id"]
        for each in listed
        if (restored := contents.principals.get(each["id"]))
        and restored.generation == each["generation"]
        and not each["revoked_at"]
    )
