"""Slack's events, rebuilt from bells. `events` needs slack_sdk, so it is not loaded here."""
