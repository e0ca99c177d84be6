"""Measures ortsite beside a FastAPI baseline, the bare runtime and any running peer."""

import inference  # noqa: F401 (turns ONNX Runtime's telemetry off)
