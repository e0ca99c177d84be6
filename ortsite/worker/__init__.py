"""Our gunicorn worker. Its loop does all the waiting for clients, over HTTP, TLS and TCP."""
