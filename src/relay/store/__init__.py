"""SQL, the stored format, the two logs and their counters."""
