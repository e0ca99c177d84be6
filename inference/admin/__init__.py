"""The admin pages that check, run or change what is served."""

from inference.admin import aliases, keys, models, presets, sessions, versions  # noqa: F401
