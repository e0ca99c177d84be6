"""Starts, changes and ends the serving of a version."""
