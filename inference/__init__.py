"""Serving: the APIs, the admin pages that change what is served, and the engine behind them."""

import os

VERSION = "0.2.0"

# ONNX Runtime reports model names and metadata to Microsoft unless this is set before its import.
# Every import of it in ortsite, child processes included, comes through this package.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
