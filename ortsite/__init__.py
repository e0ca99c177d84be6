"""The site: settings, the `ortsite` command, and how gunicorn is set up."""
