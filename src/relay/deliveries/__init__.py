"""Subscriptions: cursors in a log, whose entries relay sends as webhooks.

The law: every entry that a subscription matched when it was appended is delivered, waiting, or dead
with its reason. Only an admin's deleting, removing or clearing ends that, or 30 days of being dead.

Read `subscription` and `delivery` for the records, `ledger` for how entries move between those
three, and `queue` for the one function that changes a subscription.
"""
