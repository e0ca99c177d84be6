"""Reads and writes JSON that holds tensors."""
