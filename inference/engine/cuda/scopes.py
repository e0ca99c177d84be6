"""Works out what is known, before any run, about the values in each of a model's graphs."""

import math
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import FunctionProto, GraphProto, NodeProto, TensorProto, helper, numpy_helper

from inference.engine.cuda.inferred_types import infer_types, operator, subgraphs

LARGEST_READ = 2**20
# The runtime keeps a node on the CPU only if its constants have at most this many elements.
LARGEST_ON_HOST = 100

# The output of each of these has every value of the first input, and no other.
KEEP_VALUES = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"}
# The output of each of these has only values of the first input.
SELECT_VALUES = KEEP_VALUES | {"Slice", "Expand", "Tile", "Gather", "GatherElements", "GatherND"}
# When these work on shapes, the runtime runs them on the CPU (see its GetCpuPreferredNodes). That
# holds for the second set only if all inputs but the first are constants.
SHAPE_ARITHMETIC = {"Add", "Sub", "Mul", "Div", "Mod", "Neg", "Concat", "Gather", "Identity"}
SHAPE_ARITHMETIC_BY_CONSTANTS = {"Slice", "Squeeze", "Unsqueeze", "Reshape", "ReduceProd", "Cast"}
INDEX_TYPES = (TensorProto.INT32, TensorProto.INT64)


@dataclass(frozen=True)
class Value:
    element: int = TensorProto.UNDEFINED
    shape: tuple[int | None, ...] | None = None
    # Every element of the value is one of these.
    drawn_from: NDArray[Any] | None = None
    # This input of the model has just the same elements, though perhaps in another shape.
    input_name: str | None = None
    origin: Literal["small constant", "shape arithmetic", "other"] = "other"


@dataclass(frozen=True)
class Scope:
    """A graph, a subgraph or a function's body, with the values that its nodes can read."""

    body: GraphProto | FunctionProto
    opset: int
    values: Mapping[str, Value]
    is_main: bool = False

    def __getitem__(self, name: str) -> Value:
        return self.values.get(name) or Value()


def find_scopes(model: onnx.ModelProto) -> list[Scope]:
    """Returns every scope, the main graph's first. Of the weights, only small ones are read."""
    opset = standard_opset(model.opset_import)
    values = _graph_values(model.graph, typed := infer_types(model), model.ir_version < 4)
    stored = {each.name for each in model.graph.initializer}
    for each in model.graph.input:
        if each.name not in stored and each.type.HasField("tensor_type"):
            values[each.name] = replace(values[each.name], input_name=each.name)
    scopes = list(_walk(Scope(model.graph, opset, values, is_main=True), values, typed))
    for function in model.functions:
        values = {}
        scope = Scope(function, standard_opset(function.opset_import) or opset, values)
        scopes += _walk(scope, values, None)
    return scopes


def standard_opset(imports: Iterable[onnx.OperatorSetIdProto]) -> int:
    return next((each.version for each in imports if each.domain in ("", "ai.onnx")), 0)


def _walk(scope: Scope, values: dict[str, Value], typed: GraphProto | None) -> Iterator[Scope]:
    """Fills in `values`, which are the scope's own, and yields the scope and those inside it."""
    # A value that is read before the file has made it is unknown, which only adds guards.
    for node in scope.body.node:
        for name in node.output:
            values.setdefault(name, Value())
    for node in scope.body.node:
        if node.output and node.output[0]:
            values[node.output[0]] = _follow(node, values[node.output[0]], scope, values)
    yield scope
    typed_graphs = subgraphs(typed.node) if typed else iter(())
    for graph in subgraphs(scope.body.node):
        inner = _graph_values(graph, typed_graph := next(typed_graphs, None), False)
        visible: ChainMap[str, Value] = ChainMap(inner, scope.values)  # type: ignore[arg-type]
        yield from _walk(Scope(graph, scope.opset, visible), inner, typed_graph)


def _graph_values(
    graph: GraphProto, typed: GraphProto | None, has_fixed_defaults: bool
) -> dict[str, Value]:
    inputs = {each.name for each in graph.input}
    values = dict.fromkeys(inputs, Value())
    own = inputs.union(name for node in graph.node for name in node.output)
    for each in (*typed.output, *typed.value_info, *typed.input) if typed else ():
        if each.name in own:
            tensor = each.type.tensor_type
            sizes = (dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim)
            shape = tuple(sizes) if tensor.HasField("shape") else None
            values[each.name] = Value(tensor.elem_type, shape)
    for stored in graph.initializer:
        # A caller may replace an initializer that is also an input.
        if has_fixed_defaults or stored.name not in inputs:
            values[stored.name] = _constant(stored)
    return values


def _constant(tensor: TensorProto) -> Value:
    size = math.prod(tensor.dims)
    is_index = tensor.data_type in INDEX_TYPES and size <= LARGEST_READ
    is_readable = tensor.data_location != TensorProto.EXTERNAL and (
        is_index or (size <= LARGEST_ON_HOST and tensor.data_type != TensorProto.STRING)
    )
    try:
        elements = numpy_helper.to_array(tensor) if is_readable else None
    except KeyError, TypeError, ValueError:  # The runtime will refuse it, and say why.
        elements = None
    value = Value(tensor.data_type, tuple(tensor.dims), elements)
    return replace(value, origin="small constant") if size <= LARGEST_ON_HOST else value


def _follow(node: NodeProto, value: Value, scope: Scope, own: Mapping[str, Value]) -> Value:
    """Adds what a node's inputs show to what is known of its first output."""
    name = operator(node)
    if any(each.ref_attr_name for each in node.attribute):
        return value
    if name == "Constant" and node.attribute:
        stated = node.attribute[0]
        if stated.name in ("value_int", "value_ints", "value_float", "value_floats"):
            kind = np.int64 if "int" in stated.name else np.float32
            array = np.array(helper.get_attribute_value(stated), kind)
            return _constant(numpy_helper.from_array(array))
        return _constant(stated.t) if stated.name == "value" else value
    if name in ("Shape", "Size"):
        return replace(value, element=TensorProto.INT64, origin="shape arithmetic")
    if not node.input:
        return value

    first = scope[node.input[0]]
    if name == "Cast":
        value = replace(value, element=next((a.i for a in node.attribute if a.name == "to"), 0))
    is_index_cast = name == "Cast" and {first.element, value.element} <= set(INDEX_TYPES)
    if name in KEEP_VALUES or is_index_cast:
        value = replace(value, input_name=first.input_name)
    if name in SELECT_VALUES:
        value = replace(value, drawn_from=first.drawn_from, element=value.element or first.element)
    elif is_index_cast and first.drawn_from is not None:
        narrowed = first.drawn_from.astype(helper.tensor_dtype_to_np_dtype(value.element))
        value = replace(value, drawn_from=narrowed)

    # The runtime does not know that a value of an outer graph is on the CPU.
    origins = [
        scope[each].origin if each in own or scope[each].origin == "small constant" else "other"
        for each in node.input
        if each
    ]
    by_constants = name in SHAPE_ARITHMETIC_BY_CONSTANTS and {*origins[1:]} <= {"small constant"}
    stays_integer = name != "Cast" or is_index_cast
    if (name in SHAPE_ARITHMETIC or by_constants) and stays_integer and "other" not in origins:
        if "shape arithmetic" in origins:
            return replace(value, origin="shape arithmetic")
        if name in KEEP_VALUES or is_index_cast:
            return replace(value, origin="small constant")
    return value
