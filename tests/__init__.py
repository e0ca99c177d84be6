import inference  # noqa: F401 (turns ONNX Runtime's telemetry off)
