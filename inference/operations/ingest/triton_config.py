"""Reads Triton's config.pbtxt, and works out what a version keeps of it."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from google.protobuf import json_format, text_format

from inference.catalogue.records import EVERY_OUTPUT, TritonSettings
from inference.engine import warmup
from inference.errors import BadRequest, blaming
from inference.operations.ingest import triton_keys
from inference.schema.triton import fields
from inference.schema.triton.messages import ModelConfig, to_json
from inference.schema.triton.runtime_options import options_of
from inference.tasks.files import Folder, read_text
from inference.tasks.labels import find_labels, read_labels, unused_labels
from inference.wording import quote

FILE = "config.pbtxt"
LARGEST = 2**20  # Every worker holds each config, and the parser is slow.
MOST_IGNORED, LONGEST_PATH = 200, 200

# Python's parser can skip an unknown `input: [ {...} ]`, but not without that optional colon.
BARE_LIST = re.compile(
    r"""("(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?|#.*)|(\w)(?=(?:\s|#.*+)*+\[)"""
)


def read(path: Path) -> Any:
    """Returns the ModelConfig in a file, or an empty one if there is no such file."""
    return parse(read_text(path)) if path.is_file() else ModelConfig()


def parse(text: str) -> Any:
    """A field that the schema lacks may be a later Triton's, so it is reported and not refused."""
    _check_length(text)
    try:
        text = BARE_LIST.sub(lambda match: match[1] or f"{match[2]}:", text)
        return text_format.Parse(text, ModelConfig(), allow_unknown_field=True)
    except (text_format.ParseError, RecursionError, ValueError) as error:
        raise BadRequest(f"{FILE} cannot be read: {_without_line(str(error))}") from None


def _without_line(error: str) -> str:
    """The parser may repeat the whole line, which would crowd out what it has found wrong there."""
    place, _, rest = error.partition(" : ")
    return quote(f"{place}: {rest.rpartition("': ")[2]}" if rest else error)


def _check_length(text: str) -> None:
    if len(text) > LARGEST:
        raise BadRequest(f"a config may have at most {LARGEST} characters")


def text_from_json(text: str) -> str:
    """Returns a load call's config as a file would have it."""
    config = _from_json(text)
    is_zero = not config.max_batch_size and ("max_batch_size",) in _keys_in_json(text)
    return text_format.MessageToString(config) + ("max_batch_size: 0\n" if is_zero else "")


def _from_json(text: str) -> Any:
    _check_length(text)
    try:
        return json_format.Parse(text, ModelConfig(), ignore_unknown_fields=True)
    except (json_format.ParseError, RecursionError) as error:
        raise BadRequest(f"parameters.config cannot be read: {quote(str(error))}") from None


def _keys_in_json(text: str) -> list[triton_keys.KeyPath]:
    return list(triton_keys.in_json(json.loads(text)))


def ignored_in_json(text: str) -> list[str]:
    return [*fields.ignored_fields(_from_json(text)), *triton_keys.unknown(_keys_in_json(text))]


def as_ignored(path: str) -> str:
    """Returns an entry for a version's `ignored`, in characters that any database can hold."""
    return f"{FILE}: {repr(path[:LONGEST_PATH])[1:-1]}"


def label_files(config: Any) -> dict[str, str]:
    return {output.name: output.label_filename for output in config.output if output.label_filename}


def named_files(config: Any) -> list[str]:
    """Returns the files beside a config that it names."""
    return [*label_files(config).values(), *warmup.data_files(config)]


def read_for_version(folder: Folder, ignored: Iterable[str] = ()) -> TritonSettings:
    """Returns what a version keeps of its config.

    Its label files are checked now, and not in a request.

    `ignored` is what was left out before the files were put in the folder.
    """
    text = read_text(folder.root / FILE) if FILE in folder.names else ""
    config, keys = parse(text), list(triton_keys.in_text(text))
    with blaming(FILE):
        fields.check_supported(config)
    labels = {name: file for name, file in label_files(config).items() if name.isprintable()}
    if not labels and (shared := find_labels(folder)):
        labels = {EVERY_OUTPUT: shared}
    for name in labels.values():
        if name not in folder.names:
            raise BadRequest(f"{FILE} names the label file {quote(name)}, which is missing")
    counts = {name: len(read_labels(folder.root / name)) for name in labels.values()}
    kept: TritonSettings = {"label_files": labels, "label_counts": counts} if labels else {}
    for name in warmup.data_files(config):
        if name not in folder.names:
            raise fields.Unservable(f"{FILE} names the file {quote(name)}, which is missing")
    if config.ListFields():
        kept["config"] = to_json(config)
        if re.search(r"(?<!\\)(\\\\)*\\u0000", json.dumps(kept["config"])):  # Postgres refuses it.
            raise BadRequest(f"{FILE} has a NUL in one of its strings")
    if not fields.is_ensemble(config) and (options := options_of(config)):
        kept["options"] = options
    # Triton works the size out only if the config leaves the shapes to it too.
    if ("max_batch_size",) in keys or config.input or any(each.dims for each in config.output):
        kept["max_batch_size"] = config.max_batch_size
    paths = [*fields.ignored_fields(config), *triton_keys.unknown(keys)]
    unapplied = [as_ignored(path) for path in paths[:MOST_IGNORED]]
    if skipped := [*ignored, *unapplied, *unused_labels(folder, labels.values())]:
        kept["ignored"] = list(dict.fromkeys(skipped))
    return kept
