"""Reads the few settings of Triton's config.pbtxt that change what its clients get."""

import json
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    json_format,
    message_factory,
    text_format,
)

from inference.catalogue.records import EVERY_OUTPUT, TritonSettings
from inference.errors import BadRequest
from inference.operations.ingest import triton_keys
from inference.tasks.files import Folder, ignored_in, read_text
from inference.tasks.labels import find_labels, read_labels, unused_labels
from inference.wording import quote

FILE = "config.pbtxt"

# Message -> field -> its type, with * for a repeated field. The parsers skip all other fields.
SCHEMA = {
    "Config": {
        "platform": "string",
        "backend": "string",
        "max_batch_size": "int32",
        "input": "*Empty",
        "default_model_filename": "string",
        "output": "*Output",
        "version_policy": "Policy",
        "dynamic_batching": "Empty",
        "instance_group": "*Group",
    },
    "Output": {"name": "string", "label_filename": "string"},
    "Policy": {"latest": "Latest", "all": "Empty", "specific": "Specific"},
    "Latest": {"num_versions": "uint32"},
    "Specific": {"versions": "*int64"},
    "Group": {"kind": "Kind"},
    "Empty": {},
}
# These only repeat what the folder and the model say, so nothing is lost by skipping them.
DESCRIPTIVE = {"name", "input.name", "input.data_type", "input.dims"}
DESCRIPTIVE |= {"output.data_type", "output.dims"}
# Python's parser can skip an unknown `input: [ {...} ]`, but not without that optional colon.
BARE_LIST = re.compile(
    r"""("(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?|#.*)|(\w)(?=(?:\s|#.*+)*+\[)"""
)
KINDS = ("KIND_AUTO", "KIND_GPU", "KIND_CPU", "KIND_MODEL")


@cache
def _message_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="triton.proto")
    kind = file.enum_type.add(name="Kind")
    for number, name in enumerate(KINDS):
        kind.value.add(name=name, number=number)
    for name, fields in SCHEMA.items():
        message = file.message_type.add(name=name)
        for number, (field_name, spelled) in enumerate(fields.items(), 1):
            field = message.field.add(name=field_name, number=number)
            field.label = field.LABEL_REPEATED if spelled[0] == "*" else field.LABEL_OPTIONAL
            if spelled.islower():
                field.type = getattr(field, f"TYPE_{spelled.lstrip('*').upper()}")
            else:
                field.type_name = spelled.lstrip("*")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Config"))


def read(path: Path) -> Any:
    """Returns the config in a file, or an empty one if there is no such file."""
    config = _message_class()()
    if path.is_file():
        try:
            text = BARE_LIST.sub(lambda match: match[1] or f"{match[2]}:", read_text(path))
            text_format.Parse(text, config, allow_unknown_field=True)
        except (text_format.ParseError, RecursionError) as error:
            raise BadRequest(f"{FILE} cannot be read: {quote(str(error))}") from None
    return config


def from_json(text: str) -> Any:
    try:
        return json_format.Parse(text, _message_class()(), ignore_unknown_fields=True)
    except json_format.ParseError as error:
        raise BadRequest(f"parameters.config cannot be read: {quote(str(error))}") from None


def ignored_in_file(path: Path) -> list[str]:
    """Entries for a version's `ignored`. There are none if there is no such file."""
    if not path.is_file():
        return []
    return ignored_in(FILE, _without_effect(read(path), triton_keys.in_text(read_text(path))))


def ignored_in_json(text: str) -> list[str]:
    return _without_effect(from_json(text), triton_keys.in_json(json.loads(text)))


def _without_effect(config: Any, keys: Iterable[triton_keys.KeyPath]) -> list[str]:
    names = [name for name in map(_skipped_part, keys) if name and name not in DESCRIPTIVE]
    if config.HasField("dynamic_batching") and config.max_batch_size <= 0:
        names.append("dynamic_batching")
    if len({group.kind for group in config.instance_group}) > 1:
        names.append("instance_group.kind")  # A session runs on one kind of device.
    return list(dict.fromkeys(names))


def _skipped_part(path: triton_keys.KeyPath) -> str:
    """Returns the path as far as its first key that is not in SCHEMA, or "" if all are."""
    message = "Config"
    for length, key in enumerate(path, 1):
        if key not in SCHEMA.get(message, {}):
            return ".".join(path[:length])
        message = SCHEMA[message][key].lstrip("*")
    return ""


def as_file(config: Any) -> bytes:
    return text_format.MessageToString(config).encode()


def label_files(config: Any) -> dict[str, str]:
    return {output.name: output.label_filename for output in config.output if output.label_filename}


def other_platform(config: Any) -> str:
    """Returns what the model is for, if that is not ONNX Runtime."""
    return next(
        (str(each) for each in (config.platform, config.backend) if each and "onnx" not in each), ""
    )


def read_for_version(folder: Folder, ignored: Iterable[str] = ()) -> TritonSettings:
    """Returns what a version keeps of its config.

    Its label files are checked now, and not in a request.

    `ignored` is what was left out before the files were put in the folder.
    """
    config = read(folder.root / FILE)
    labels = {name: file for name, file in label_files(config).items() if name.isprintable()}
    if not labels and (shared := find_labels(folder)):
        labels = {EVERY_OUTPUT: shared}
    for name in labels.values():
        if name not in folder.names:
            raise BadRequest(f"{FILE} names the label file {quote(name)}, which is missing")
        read_labels(folder.root / name)
    kept: TritonSettings = {"label_files": labels} if labels else {}
    # Triton works the size out only if the config leaves the inputs to it too.
    if config.HasField("max_batch_size") or config.input:
        kept["max_batch_size"] = config.max_batch_size
    unused = unused_labels(folder, labels.values())
    if skipped := [*ignored, *ignored_in_file(folder.root / FILE), *unused]:
        kept["ignored"] = list(dict.fromkeys(skipped))
    return kept
