"""The relay's part of the free plan, and who may use how much of it."""
