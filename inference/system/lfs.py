"""Recognises the small text that a clone without Git LFS has in place of a large file."""

import re
from pathlib import Path

from inference.errors import LoadFailed
from inference.wording import quote

POINTER = re.compile(rb"(\xef\xbb\xbf)?version https://(git-lfs|hawser)\.")


def is_pointer(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(POINTER.match(file.read(32)))


def refuse_pointer(path: Path, name: str) -> None:
    """`name` is what the user calls the file."""
    if is_pointer(path):
        raise LoadFailed(
            f"{quote(name)} is a Git LFS pointer; fetch the real file with `git lfs pull`"
        )
