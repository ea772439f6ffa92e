"""Handing a stream's entries, one at a time and in order, to a local server or to a script."""
