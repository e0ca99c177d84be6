"""Traces of inferences, for OpenTelemetry. Only `export.py` imports its libraries."""
