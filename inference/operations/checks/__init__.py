"""Runs a candidate on examples and probes, before it gets an alias's traffic."""
