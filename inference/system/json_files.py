"""The small files in the run folder, through which a host's processes tell each other things."""

import os
from pathlib import Path
from typing import Any

import orjson


def read_json(path: Path) -> Any:
    """Returns None if there is no such file, or if a power cut has left it empty."""
    try:
        return orjson.loads(path.read_bytes())
    except FileNotFoundError, orjson.JSONDecodeError:
        return None


def write_json(path: Path, content: Any) -> None:
    """A reader sees the old content or the new. Only one process may write a file at a time."""
    draft = _draft_of(path)
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(orjson.dumps(content))
    draft.replace(path)


def reserve_json(path: Path, size: int) -> None:
    """Holds disk space that the next `write_json` frees just before it needs it."""
    with os.fdopen(os.open(_draft_of(path), os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.write(bytes(size))


def _draft_of(path: Path) -> Path:
    return path.with_suffix(".draft")
