"""The backend that runs a model with ONNX Runtime, in the worker's own process."""
