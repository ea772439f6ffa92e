"""Backups' files. `Relay.export_all` and `Relay.import_file` write and restore them."""

from relay_client.backup.file import BackupSummary, check_backup

__all__ = ["BackupSummary", "check_backup"]
