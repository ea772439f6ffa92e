"""Resumable streams, for both logs and both transports."""
