"""Finds the steps of a pipeline, and keeps other changes from breaking it."""
