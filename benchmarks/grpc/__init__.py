"""gRPC, beside a grpcio server that only runs the model."""
