"""The Open Inference Protocol's inference request and reply, as gRPC's messages."""
