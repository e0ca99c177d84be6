"""The classes of Triton's protobuf messages, from the descriptors that tritonclient ships.

Its modules are read and not imported. Importing them needs grpcio, and claims names in protobuf's
default pool that KServe's client claims too.
"""

import ast
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pool, json_format, message_factory

MODULES = ("model_config_pb2", "service_pb2")

type StoredConfig = Mapping[str, Any]  # a ModelConfig as JSON, with the file's own names for keys


def _read_pool() -> descriptor_pool.DescriptorPool:
    pool, package = descriptor_pool.DescriptorPool(), find_spec("tritonclient")
    assert package
    assert package.origin
    for module in MODULES:
        source = Path(package.origin).with_name("grpc").joinpath(f"{module}.py").read_text()
        (call,) = (line for line in source.splitlines() if ".AddSerializedFile(" in line)
        pool.AddSerializedFile(ast.literal_eval(call.partition(".AddSerializedFile")[2]))
    return pool


_POOL = _read_pool()
SERVICE = _POOL.FindServiceByName("inference.GRPCInferenceService")


@cache
def message(name: str) -> Any:
    """Takes a name such as `ModelInferRequest` or `ModelInferRequest.InferInputTensor`."""
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(f"inference.{name}"))


ModelConfig: Any = message("ModelConfig")


def enum_name(owner: Any, field: str) -> str:
    """Returns a field's value as a file spells it, or its number if the schema has no such one."""
    number = getattr(owner, field)
    value = owner.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number.get(number)
    return str(value.name if value else number)


def to_json(value: Any, with_defaults: bool = False) -> dict[str, Any]:
    """As in Triton's replies, 64-bit integers are numbers and not strings."""
    return json_format.MessageToDict(
        value,
        always_print_fields_with_no_presence=with_defaults,
        preserving_proto_field_name=True,
        unquote_int64_if_possible=True,
    )


def config_of(stored: StoredConfig | None) -> Any:
    """A later release of the schema may have dropped a field that is stored."""
    return json_format.ParseDict(dict(stored or {}), ModelConfig(), ignore_unknown_fields=True)
