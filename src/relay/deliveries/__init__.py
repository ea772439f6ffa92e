"""Subscriptions: cursors in a log, whose entries relay sends as webhooks.

Every entry that a subscription matched when it was appended is delivered, waiting, or dead with its
reason. An entry is forgotten only when an admin deletes the event, removes the subscription or
clears its dead, or when it has been dead for 30 days.

Read `subscription` and `delivery` for the records, `ledger` for how entries move between those
three, and `queue` for the one function that changes a subscription. To follow a webhook out,
read `dispatcher` for who has work, `sender` for who goes next, and `batch` for what is sent.
"""
