"""Puts a worker together, and runs its background threads."""
