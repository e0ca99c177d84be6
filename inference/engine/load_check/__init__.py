"""Loads a model in a child process, to learn about it before any worker does."""
