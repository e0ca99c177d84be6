"""Runs the steps of a pipeline, as child calls of its request."""
