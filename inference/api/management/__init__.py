"""The routes that manage models, aliases, examples and presets, and /metrics."""
