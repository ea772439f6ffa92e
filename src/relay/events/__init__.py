"""Events: the timeline that apps post to."""
