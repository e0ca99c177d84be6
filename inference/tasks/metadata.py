"""Reads the metadata in a model's own file. What a version stores of it is cut short."""

import ast
import json
import mmap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from inference.engine.load_check.inspection import read_model
from inference.tasks.files import Folder

READ = f"{__name__}:read_in_child"
READ_SECONDS, READ_MEMORY = 120, 6 * 2**30  # Parsing takes twice a file's size, of up to 2 GiB.
LONGEST_VALUE = 2**20


def may_have(folder: Folder, key: str) -> bool:
    """Looks for the key among the file's bytes. That needs no parsing, and so no child."""
    with (
        suppress(FileNotFoundError, ValueError),  # An empty file cannot be mapped.
        (folder.root / folder.entry).open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        # Protobuf writes an entry's key as its first field, after the key's length.
        return content.rfind(b"\n%c%b" % (len(key), key.encode())) >= 0
    return False


def read(folder: Folder, keys: Sequence[str]) -> dict[str, Any]:
    """Returns the values of those keys that the model has."""
    path = folder.root / folder.entry
    if not path.is_file() or path.suffix in (".json", ".pbtxt"):  # A pipeline has no graph.
        return {}
    return folder.examine(READ, {"path": str(path), "keys": keys}, READ_SECONDS, READ_MEMORY)


def read_in_child(path: str, keys: Sequence[str]) -> Iterator[dict[str, Any]]:
    entries = read_model(Path(path)).metadata_props
    yield {each.key: _parse(each.value) for each in entries if each.key in keys}


def _parse(text: str | bytes) -> Any:
    """Reads JSON, or Python's `str` of an object. Protobuf gives bytes for what is not UTF-8."""
    if isinstance(text, bytes) or len(text) > LONGEST_VALUE:
        return None
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    try:
        # JSON writes a dict's whole-number keys as text, and this refuses what it cannot write.
        return json.loads(json.dumps(ast.literal_eval(text)))
    except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
        return text
