"""A Worker's folder: writing it, reading its settings and secrets, and running it in workerd."""
