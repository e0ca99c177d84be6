"""The small files in the run folder, through which a host's processes tell each other things."""

import os
from pathlib import Path
from typing import Any

import orjson


def read_json(path: Path) -> Any:
    """Returns None if there is no such file, or if a power cut has left it empty."""
    try:
        return orjson.loads(path.read_bytes())
    except (FileNotFoundError, orjson.JSONDecodeError):
        return None


def write_json(path: Path, content: Any) -> None:
    """A reader sees the old content or the new. Only one process may write a file at a time."""
    draft = path.with_suffix(".draft")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(orjson.dumps(content))
    draft.replace(path)
