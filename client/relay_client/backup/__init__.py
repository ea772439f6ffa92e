"""Backups' files. `Relay.export_all` and `Relay.import_file` write and restore them."""

from relay_client.backup.file import check_backup
from relay_client.types import BackupSummary, Sender

__all__ = ["BackupSummary", "Sender", "check_backup"]
