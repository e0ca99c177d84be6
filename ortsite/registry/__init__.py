"""The registry's commands. Each calls the API through a client, on this host or on another."""
