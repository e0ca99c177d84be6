"""The front ends. Each translates one protocol into calls of the data plane or the operations."""
