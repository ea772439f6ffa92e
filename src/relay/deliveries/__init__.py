"""Subscriptions and the webhook queue."""
