"""onnxruntime-server's sessions API, over HTTP and TCP."""
