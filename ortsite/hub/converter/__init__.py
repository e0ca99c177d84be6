"""The converter: a script that runs in an environment of its own, and what it needs there."""
