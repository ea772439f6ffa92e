"""`make bench` and `make soak`. docs/performance.md explains each figure."""
