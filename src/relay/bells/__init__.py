"""Bells: where and when a Slack message was posted, never what it said."""
