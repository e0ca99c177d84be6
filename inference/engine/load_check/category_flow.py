"""Follows a table's columns through a graph, to the encoders that look their cells up."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import onnx
from onnx import numpy_helper

from inference.schema.categories import Categories, InputCategories
from inference.schema.signature import Port, Signature

type Column = tuple[str, int]  # an input's name, and a place in its rows

# For each encoder, the attributes that may hold the texts or the integers that it knows.
KEYS = {
    "OneHotEncoder": ("cats_strings", "cats_int64s"),
    "LabelEncoder": ("keys_strings", "keys_int64s"),
    "CategoryMapper": ("cats_strings", "cats_int64s"),
}
KEEPING_COLUMNS = {"Cast", "Identity", "Imputer"}
RESHAPING = {"Flatten", "Reshape", "Squeeze", "Unsqueeze"}
MOST_COLUMNS = 2**14
# Every worker holds what is kept, for each version that is served.
MOST_IN_COLUMN, MOST_IN_MODEL, LONGEST_TEXT = 500, 5000, 100


def find_categories(model: onnx.ModelProto, signature: Signature) -> InputCategories:
    uses: dict[Column, list[list[Any]]] = {}
    for (name, at), keys in _lookups(model.graph, signature):
        uses.setdefault((name, at), []).append(keys)
    most = min(MOST_IN_COLUMN, max(MOST_IN_MODEL // max(len(uses), 1), 1))
    found: dict[str, list[Categories | None]] = {}
    for (name, at), lists in uses.items():
        each = [Categories.of(keys, list(filter(_is_storable, keys[:most]))) for keys in lists]
        if (categories := Categories.merged(each)).values:
            found.setdefault(name, [None] * _width(signature.inputs[name]))[at] = categories
    return found


def _lookups(graph: onnx.GraphProto, signature: Signature) -> Iterator[tuple[Column, list[Any]]]:
    constants = {each.name: each for each in graph.initializer}
    flows: dict[str, Sequence[Column]] = {
        name: [(name, at) for at in range(_width(port))] for name, port in signature.inputs.items()
    }
    for node in graph.node:
        arriving = [flows.get(name, ()) for name in node.input]
        if not any(arriving):
            continue
        if node.op_type in KEYS:
            texts, integers = (_keys(node, name) for name in KEYS[node.op_type])
            for name, at in arriving[0]:
                kind = signature.inputs[name].element.kind
                if keys := {"string": texts, "boolean": []}.get(kind, integers):
                    yield (name, at), keys
        elif len(columns := _passed_on(node, arriving, constants)) <= MOST_COLUMNS:
            flows[node.output[0]] = columns


def _passed_on(
    node: onnx.NodeProto,
    arriving: Sequence[Sequence[Column]],
    constants: Mapping[str, onnx.TensorProto],
) -> Sequence[Column]:
    """Returns the columns that the node's first output holds, if they are as they came."""
    operator, first = node.op_type, arriving[0]
    is_along_row = next((each.i for each in node.attribute if each.name == "axis"), 0) in (1, -1)
    if operator in KEEPING_COLUMNS or (operator in RESHAPING and len(first) == 1):
        return first
    if operator == "Where":  # An imputer of texts puts its own value in place of some.
        return arriving[2]
    if operator == "Concat" and is_along_row and all(arriving):
        return [column for each in arriving for column in each]
    if operator == "ArrayFeatureExtractor" or (operator == "Gather" and is_along_row):
        indices = constants.get(node.input[1])
        if indices is not None and not indices.external_data:
            with suppress(IndexError):
                return [first[at] for at in numpy_helper.to_array(indices).ravel().tolist()]
    return ()


def _keys(node: onnx.NodeProto, name: str) -> list[Any]:
    found = next((each for each in node.attribute if each.name == name), onnx.AttributeProto())
    keys = [*found.ints, *(text.decode(errors="surrogateescape") for text in found.strings)]
    # With one key, it only asks whether a cell is that value, as an imputer does.
    return [] if node.op_type == "LabelEncoder" and len(keys) == 1 else keys


def _width(port: Port) -> int:
    if port.container != "tensor" or not port.sizes or len(port.sizes) > 2:
        return 0
    width = port.sizes[1] if len(port.sizes) == 2 else 1
    return width if 0 < width <= MOST_COLUMNS else 0


def _is_storable(value: object) -> bool:
    return not isinstance(value, str) or (len(value) <= LONGEST_TEXT and value.isprintable())
