"""Sends ONNX's own node test cases through a running server."""
