"""The SQL interface and the stored format."""
