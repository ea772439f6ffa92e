"""The two packages that only cron schedules need.

`relay init --upgrade` leaves a folder's pyproject.toml to its owner, so a Worker can be deployed
without them. It must then still start, and do everything else.
"""

from relay.base.errors import NotConfigured

# Imported now, so that a deploy's snapshot holds them.
try:
    import cronsim
    import tzdata  # type: ignore[import-untyped]
except ModuleNotFoundError:
    INSTALLED = False
else:
    INSTALLED = True

__all__ = ["INSTALLED", "cronsim", "require", "tzdata"]


def require() -> None:
    if not INSTALLED:
        raise NotConfigured(
            "A cron schedule needs the packages cronsim and tzdata, and this relay lacks them. "
            "Run `relay init . --upgrade`, add what it names to pyproject.toml, and deploy again."
        )
