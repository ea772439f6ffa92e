"""`relay run`: running a job as if relay were not there, and telling its monitor how it went."""
