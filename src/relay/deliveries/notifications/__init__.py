"""Notifications: subscriptions whose entries go to a person, in a chat or on a device.

They have a subscription's row, cursor, states and probes, and the queue changes them as it does any
other. What differs is the batch: it is one message, which sums up all that waits. So a failure
keeps its place, and never becomes a record to be retried.

Read `message` for what is said, `chats` and `push` for how it is sent, and `pace` for when.
"""
