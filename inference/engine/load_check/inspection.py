"""Reads what a model file says about itself. Runs in a child process: the file is not trusted."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import onnx
import onnxruntime as ort
from google.protobuf.message import DecodeError

from inference.engine.load_check.blank_flow import find_blank_rules
from inference.engine.load_check.category_flow import find_categories
from inference.engine.report import Facts
from inference.errors import LoadFailed
from inference.schema.element_types import BY_RUNTIME_NAME, ELEMENT_TYPES, UNSUPPORTED
from inference.schema.signature import PLACEHOLDER_AXES, Axis, Container, Port, Signature
from inference.system.lfs import refuse_pointer
from inference.wording import quote, quote_all, shorten

LARGEST_PROTOBUF = 2**31
BITS = {element.onnx_code: element.bits for element in ELEMENT_TYPES}

# (pattern at the start of the file, what such a file is)
OTHER_FORMATS = (
    (rb"\Z", "empty"),
    (rb"....ORTM", "in the .ort format; upload the .onnx that it was made from"),
    (rb"....TFL3", "a TensorFlow Lite model; convert it with tf2onnx"),
    (rb"\x80[\x02-\x05]", "a pickle, such as a PyTorch checkpoint; export the model to ONNX"),
    (rb"\x89HDF", "an HDF5 file, such as a Keras model; export the model to ONNX"),
    (rb"GGUF", "a GGUF model"),
    (rb"(?i)\s*<(!doctype|html)", "a web page; download the file itself, not the page about it"),
    (
        rb"--.*\r\nContent-Disposition",
        "a form; send the file itself as the body, as `curl -T` does",
    ),
    (rb'.{4}\0{4}\{"', "safetensors weights; export the model to ONNX"),
)


def read_model(path: Path) -> onnx.ModelProto:
    """Parses the model, without its external data."""
    refuse_pointer(path, path.name)
    with path.open("rb") as file:
        start = file.read(256)
    for pattern, what in OTHER_FORMATS:
        if re.match(pattern, start, re.DOTALL):
            raise LoadFailed(f"this is not an ONNX model: the file is {what}")
    if path.stat().st_size >= LARGEST_PROTOBUF:
        raise LoadFailed("an .onnx file must be under 2 GiB; save its weights as external data")
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.output:
        raise LoadFailed("this is not a whole ONNX model: the file is truncated, or something else")
    return model


def all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    """Yields every node, including those in subgraphs and local functions."""
    pending = [*model.graph.node, *(node for each in model.functions for node in each.node)]
    while pending:
        node = pending.pop()
        yield node
        for graph in _subgraphs(node):
            pending.extend(graph.node)


def _subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        yield from attribute.graphs
        if attribute.HasField("g"):
            yield attribute.g


def all_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    graphs, sparse = [model.graph], []
    for node in all_nodes(model):
        graphs.extend(_subgraphs(node))
        for attribute in node.attribute:
            yield from (attribute.t, *attribute.tensors)
            sparse += [attribute.sparse_tensor, *attribute.sparse_tensors]
    for graph in graphs:
        yield from graph.initializer
        sparse += graph.sparse_initializer
    for tensor in sparse:
        yield from (tensor.values, tensor.indices)


def external_files(model: onnx.ModelProto) -> list[str]:
    """Returns the model's external data, as paths relative to its folder."""
    locations = {
        entry.value
        for tensor in all_tensors(model)
        if tensor.data_location == onnx.TensorProto.EXTERNAL
        for entry in tensor.external_data
        if entry.key == "location"
    }
    for location in locations:
        path = PurePosixPath(location)
        if path.is_absolute() or ".." in path.parts or not location.isprintable():
            raise LoadFailed(f"the model's external data {quote(location)} lies outside its folder")
    return sorted(locations)


def list_external_files(path: str) -> Iterator[dict[str, Any]]:
    yield {"files": external_files(read_model(Path(path)))}


def check_loadable(model: onnx.ModelProto, folder: Path) -> None:
    """Refuses what the runtime would misread and, in plainer words, what it is known to refuse."""
    missing = [name for name in external_files(model) if not (folder / name).is_file()]
    if missing:
        raise LoadFailed(
            f"the model keeps its weights in {quote_all(missing)}, which did not come with it; "
            "upload the files together, or as one zip or tar"
        )
    _check_external_data(model, folder)
    for value in (*model.graph.input, *model.graph.output):
        code = _tensor_type(value.type).elem_type
        if code in UNSUPPORTED:
            raise LoadFailed(
                f"{quote(value.name)} has the type {UNSUPPORTED[code]}, which ONNX Runtime "
                "cannot take or give"
            )


def _check_external_data(model: onnx.ModelProto, folder: Path) -> None:
    """The runtime takes any bytes for weights, so long as there are enough of them."""
    ends: dict[str, int] = {}
    has_lengths: set[str] = set()
    for tensor in all_tensors(model):
        entries = {entry.key: entry.value for entry in tensor.external_data}
        if tensor.data_location == onnx.TensorProto.EXTERNAL and "location" in entries:
            name, offset = entries["location"], entries.get("offset", "")
            size = math.ceil(math.prod(tensor.dims) * BITS.get(tensor.data_type, 0) / 8)
            ends[name] = max(ends.get(name, 0), size + (int(offset) if offset.isdecimal() else 0))
            if "length" in entries:
                has_lengths.add(name)
    for name, end in ends.items():
        refuse_pointer(folder / name, name)
        size = (folder / name).stat().st_size
        # A file in which lengths are given may have padding, or be shared with another model.
        if size < end or (size > end and name not in has_lengths):
            raise LoadFailed(
                f"cannot load the weights: {quote(name)} has {size} bytes, and the model expects "
                f"{end}. It is cut short, or belongs to another model"
            )


def facts(model: onnx.ModelProto) -> Facts:
    return {
        "producer": _text(f"{model.producer_name} {model.producer_version}".strip(), 200),
        "opsets": {_text(each.domain) or "ai.onnx": each.version for each in model.opset_import},
        "operators": dict(Counter(_text(node.op_type) for node in all_nodes(model)).most_common()),
        "metadata": {_text(each.key): _text(each.value) for each in model.metadata_props[:1000]},
    }


def _text(value: str | bytes, limit: int = 10_000) -> str:
    """Returns text that any database can hold.

    Protobuf gives bytes for a string that is not UTF-8.
    """
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    return shorten(text.replace("\0", "\N{REPLACEMENT CHARACTER}"), limit)


def read_signature(session: ort.InferenceSession, model: onnx.ModelProto) -> Signature:
    declared = {value.name: value.type for value in (*model.graph.output, *model.graph.input)}
    inputs = [_port(each, declared) for each in session.get_inputs()]
    inputs += [_port(each, declared, True) for each in session.get_overridable_initializers()]
    outputs = [_port(each, declared) for each in session.get_outputs()]
    for port in inputs:
        if port.key and port.element.name != "float32":
            raise LoadFailed(
                f"{port.label} is {port.describe()}, and the runtime takes only maps of float32"
            )
    ports = Signature({port.name: port for port in inputs}, {port.name: port for port in outputs})
    operators = Counter(node.op_type for node in all_nodes(model))
    nested = operators - Counter(node.op_type for node in model.graph.node)
    axes = (axis for value in model.graph.input for axis in _tensor_type(value.type).shape.dim)
    return replace(
        ports,
        blank_rules=find_blank_rules(model, ports, nested.keys()),
        categories=find_categories(model, ports),
        axis_names=sorted({_text(axis.dim_param) for axis in axes if axis.dim_param}),
    )


def _port(value: ort.NodeArg, declared: dict[str, onnx.TypeProto], default: bool = False) -> Port:
    parsed = re.fullmatch(
        r"(optional\()?(seq\()?(?:map\((\w+),)?(?:tensor\()?(\w+)\)+", value.type or ""
    )
    element = BY_RUNTIME_NAME.get(parsed[4]) if parsed else None
    if not parsed or not element or (parsed[2] and element.is_low_precision):
        raise LoadFailed(f"{quote(value.name)} has the type {value.type}, which cannot be served")
    if "\0" in f"{value.name}{''.join(map(str, value.shape))}":
        raise LoadFailed(f"{quote(value.name)} has a NUL character in its name or an axis's")
    optional, sequence, key, _ = parsed.groups()
    container: Container = "sequence" if sequence else "tensor"
    if key:
        container = "sequence of maps" if sequence else "map"
    # The session gives [] for a scalar and for an unknown rank alike; the file tells them apart.
    tensor = _tensor_type(declared[value.name])
    axes = value.shape or [
        each.dim_value if each.HasField("dim_value") else None for each in tensor.shape.dim
    ]
    shape = tuple(map(_axis, axes)) if axes or tensor.HasField("shape") else None
    return Port(
        value.name, element, shape, container, BY_RUNTIME_NAME.get(key), bool(optional), default
    )


def _axis(axis: Axis) -> Axis:
    unknown = axis in PLACEHOLDER_AXES or (isinstance(axis, int) and axis < 0)
    return None if unknown else axis


def _tensor_type(kind: onnx.TypeProto) -> onnx.TypeProto.Tensor:
    while (wrapper := kind.WhichOneof("value")) in ("optional_type", "sequence_type"):
        kind = getattr(kind, wrapper).elem_type
    return kind.tensor_type
