"""Serves gRPC on the worker's loop, so that its callers meet the same limits as any others."""
