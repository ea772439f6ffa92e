"""The senders of webhooks: how each is set up, and a sample of what it sends."""
