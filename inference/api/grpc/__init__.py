"""The Open Inference Protocol over gRPC, with Triton's calls. The worker moves the bytes."""
