"""`ortsite score`: a file of any length goes through one version, here or on a server."""
