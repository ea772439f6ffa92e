"""`relay tui`: the timeline, the app registry and the queue, in a terminal."""
