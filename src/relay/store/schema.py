"""Forward-only migrations. A released one is never edited: a change of format is a new file."""

from pathlib import Path
from random import Random

from relay.base.errors import Unavailable
from relay.store.database import Database
from relay.store.epochs import new_epoch

# Named, not listed from the folder, so that one left out of a bundle stops the deploy.
MIGRATIONS = tuple(
    (Path(__file__).parent / "migrations" / f"{name}.sql").read_text(encoding="utf-8")
    for name in (
        *("1_bells", "2_events", "3_deliveries", "4_cursors", "5_slices", "6_ranges"),
        *("7_telling", "8_oauth"),
    )
)


def open_storage(db: Database, random: Random) -> None:
    """Bring storage to the current format."""
    # Not `PRAGMA user_version`, which the object refuses.
    db.execute(
        "CREATE TABLE IF NOT EXISTS meta (format INTEGER NOT NULL, epoch TEXT NOT NULL) STRICT"
    )
    if not (rows := db.query("SELECT format FROM meta")):
        db.execute("INSERT INTO meta (format, epoch) VALUES (0, ?)", new_epoch(random))
    stored_format = rows[0][0] if rows else 0
    if stored_format > len(MIGRATIONS):
        raise Unavailable(
            f"The storage has format {stored_format}, from a newer relay. Deploy that one again."
        )

    def migrate() -> None:
        for script in MIGRATIONS[stored_format:]:
            db.execute(script)
        db.execute("UPDATE meta SET format = ?", len(MIGRATIONS))

    if stored_format < len(MIGRATIONS):
        db.transaction(migrate)
