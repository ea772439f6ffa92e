"""A stream's frames as they are on the wire, for a program that saves its position itself."""

from relay_client.streams.cursor import Position
from relay_client.streams.stream import READ_AHEAD, Log, OnConnection, Step, Stream, Transport
from relay_client.streams.transports import Frame

__all__ = ["READ_AHEAD", "Frame", "Log", "OnConnection", "Position", "Step", "Stream", "Transport"]
