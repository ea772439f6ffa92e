"""An epoch is a random name for one history of the storage."""

from random import Random

from relay.store.meta import Meta


def new_epoch(random: Random) -> str:
    return random.randbytes(10).hex()


class Epochs:
    def __init__(self, meta: Meta) -> None:
        self._stored = meta.claim("epoch", "key_epoch")

    @property
    def of_logs(self) -> str:
        """It is in cursors and webhook-ids."""
        return str(self._stored["epoch"])

    @property
    def of_keys(self) -> str:
        """It is in keys and tokens, so that a reset of storage revives none."""
        return str(self._stored["key_epoch"] or self.of_logs)

    def replace(self, of_logs: str, of_keys: str) -> None:
        """An import begins a new history of the logs, but keeps the old one's keys working."""
        self._stored.set(epoch=of_logs, key_epoch=of_keys)
