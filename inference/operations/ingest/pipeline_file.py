"""Finds a pipeline's definition among a version's files."""

from codecs import BOM_UTF8
from collections.abc import Mapping
from pathlib import Path

import orjson

from inference.codecs.json.plain import parse_strict_object
from inference.errors import BadRequest, blaming
from inference.schema.pipelines.definition import FILE, Definition, clean_definition
from inference.wording import size_text

LARGEST = 2**20


def find(paths: Mapping[str, Path]) -> str | None:
    """A file that is sent alone has no name of its own, and so is known by how it looks."""
    if len(paths) == 1:
        ((name, path),) = paths.items()
        return name if name == FILE or looks_like_one(path) else None
    has_model = any(name.lower().endswith(".onnx") for name in paths)
    return FILE if FILE in paths and not has_model else None


def looks_like_one(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(LARGEST)
    return start.removeprefix(BOM_UTF8).lstrip().startswith(b"{") and b'"steps"' in start


def read(path: Path) -> Definition:
    if path.stat().st_size > LARGEST:
        raise BadRequest(f"a pipeline's definition may have up to {size_text(LARGEST)}")
    with blaming("the pipeline"):
        document = parse_strict_object(path.read_bytes().removeprefix(BOM_UTF8))
    return clean_definition(document)


def as_file(definition: object) -> bytes:
    """One definition is always written alike, and so has one digest however it was sent."""
    options = orjson.OPT_SORT_KEYS | orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
    return orjson.dumps(definition, option=options)
