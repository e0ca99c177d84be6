"""Runs Triton's own example clients, unchanged, against ortsite."""
