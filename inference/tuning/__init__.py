"""`ortsite tune`: looks for faster settings and forms of a model, on the user's own inputs."""
