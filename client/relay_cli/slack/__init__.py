"""Slack's side of a relay, for the command: an app's manifest, and standing in for Slack."""
