"""Keeps models loaded, and queues and merges their runs. It knows nothing of Django."""
