"""Bytes to tensors and back, for every protocol. Imports no Django."""
