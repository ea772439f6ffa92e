"""The `relay` command. Results go to stdout, and all else to stderr."""
