"""The names of a model's classes."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from inference.errors import BadRequest
from inference.tasks.files import CONFIG, LABELS, Folder, ignored_in, read_json, read_text
from inference.wording import is_unicode


def read_labels(path: Path) -> list[str]:
    """Reads a file with one label a line, or the `id2label` of a Hugging Face config."""
    if path.name != CONFIG:
        text = read_text(path).rstrip()
        return [line.strip() for line in text.split("\n") if text]
    table = read_json(path).get("id2label") or {}
    if isinstance(table, dict):
        labels: list[Any] = [table.get(str(at)) for at in range(len(table))]
        if all(isinstance(each, str) and is_unicode(each) for each in labels):
            return labels
    raise BadRequest(f"id2label in {CONFIG} must give a name for each number from 0 up")


def find_labels(folder: Folder) -> str | None:
    if place := folder.find(LABELS):
        return place
    place = folder.find(CONFIG)
    with suppress(BadRequest):  # A file of this name need not be Hugging Face's.
        if place and read_labels(folder.root / place):
            return place
    return None


def unused_labels(folder: Folder, used: Collection[str]) -> list[str]:
    """Entries for a version's `ignored`: labels that others override, or that cannot be read."""
    place = folder.find(LABELS)
    unused = [LABELS] if place and place not in used else []
    with suppress(BadRequest):
        if folder.find(CONFIG) not in used and folder.json(CONFIG).get("id2label"):
            unused += ignored_in(CONFIG, ["id2label"])
    return unused
