"""Sending a checked file to a relay, from wherever an earlier run got to."""

import asyncio
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from relay_client.backup.batches import batches
from relay_client.backup.contents import Contents
from relay_client.backup.file import BackupFile, Checked, open_backup, summarize
from relay_client.errors import Misconfigured
from relay_client.session import Patience, Session
from relay_client.types import BackupSummary, Imported, Json, Undelivered

OnProgress = Callable[[int, int], object]  # records stored, and records in all


async def import_file(
    session: Session,
    path: str | Path,
    choices: Json,
    on_checked: Callable[[BackupSummary], object],
    on_progress: OnProgress,
) -> Imported:
    with open_backup(path) as file:
        checked = await asyncio.to_thread(file.check)
        contents = checked.contents
        on_checked(summarize(file.name, checked))
        beginning = {"file": checked.digest, **contents.reservation(), **choices}
        begun = await session.call("POST", "/api/import", beginning, Patience.BUDGET)
        await _send(session, file, checked, begun["imported"], on_progress)
    keys_may_work = begun["same_identity_key"] is not False
    return Imported(
        full=contents.is_full,
        records=contents.counts.total(),
        stored_before=begun["imported"],
        events=contents.counts["event"],
        payloads=contents.counts["payload"],
        subscriptions=contents.counts["subscription"],
        notifications=contents.counts["notification"],
        monitors=contents.counts["monitor"],
        paused=begun["paused"],
        same_identity_key=begun["same_identity_key"],
        hooks_without_secrets=await _without_secrets(session, contents.hooks),
        apps=await _working_again(session, "apps", contents) if keys_may_work else [],
        people=await _working_again(session, "people", contents) if keys_may_work else [],
        dead=[
            Undelivered(number, contents.subscriptions[number].app, deliveries)
            for number, deliveries in sorted(contents.undelivered.items())
        ],
    )


async def _send(
    session: Session, file: BackupFile, checked: Checked, done: int, on_progress: OnProgress
) -> None:
    total = checked.contents.counts.total()
    on_progress(done, total)
    while done < total:
        for batch in batches(record for _, record in islice(file.records(), done, total)):
            call = {"file": checked.digest, "start": done, "records": batch}
            answer = await session.call("POST", "/api/import/records", call, Patience.BUDGET)
            expected = done + len(batch)
            done = answer["imported"]
            on_progress(done, total)
            if done != expected:
                break  # Another run of the same import is ahead, so go on from where that is.
        else:
            if done < total:
                raise Misconfigured(f"{file.name} changed while it was being imported.")


async def _without_secrets(session: Session, hooks: list[str]) -> list[str]:
    listed = (await session.call("GET", "/api/hooks", {}, Patience.BUDGET))["hooks"]
    return sorted(set(hooks) - {hook["id"] for hook in listed if hook["scheme"]})


async def _working_again(session: Session, which: str, contents: Contents) -> list[str]:
    """Return the ids of the "apps" or "people" whose credentials from the backup work again.

    The relay is asked, since one may have been rotated or revoked after an earlier run.
    """
    listed = (await session.call("GET", f"/api/{which}", {}, Patience.BUDGET))[which]
    working = []
    for each in listed:
        restored = contents.principals.get(each["id"])
        if restored and restored.generation == each["generation"] and not each["revoked_at"]:
            working.append(each["id"])
    return sorted(working)
