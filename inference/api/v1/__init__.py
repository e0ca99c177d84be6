"""KServe's v1 protocol, and TensorFlow Serving's REST API."""
