"""Turns bytes into tensors and back, for every protocol. It knows nothing of Django."""
