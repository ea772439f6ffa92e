"""The ways of posting to relay. Each checks a request, and says what of it to store."""
