"""Monitors: when a job should report, and what follows when it fails or does not."""
