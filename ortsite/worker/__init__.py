"""Our gunicorn worker: the threaded one, with TLS for each listener, TCP, and a short path."""
