"""The fields that a notification has in a call and in a backup."""

from relay.base.fields import line, text

MAX_SECRET_URL = 2048  # Some push services' endpoints are longer than a subscription's URL may be.

SECRET_URL = text("url", MAX_SECRET_URL).about("The service's webhook. It is never shown again.")
NAME = line("name", 80).optional().about("To tell it from others, since its URL is not shown.")
