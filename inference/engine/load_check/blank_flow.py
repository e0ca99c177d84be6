"""Follows a blank (NaN) from a model's inputs through its graph, to see whether it is handled.

An input is needed only where the graph proves that its blank would be weighed or ranked. An
operator that is not listed proves nothing, and the model's answer is checked instead.
"""

from collections.abc import Set
from functools import reduce
from operator import or_
from typing import NamedTuple

import onnx
from onnx import numpy_helper

from inference.schema.signature import BlankRules, Port, Signature

# These weigh a row's values together, so one blank spoils the whole result.
WEIGHING = {
    *("Einsum", "FusedGemm", "FusedMatMul", "Gemm", "LinearRegressor", "MatMul", "SVMRegressor"),
    *("DynamicQuantizeMatMul", "MatMulInteger", "MatMulNBits", "QGemm", "QLinearMatMul"),
}
CLASSIFYING = {"LinearClassifier", "SVMClassifier"}
RANKING = {"ArgMax", "ArgMin", "TopK"}
LABELLING = CLASSIFYING | RANKING
# A blank anywhere in the inputs of these spoils some of their output.
SPREADING = WEIGHING | {
    *("Abs", "Add", "AveragePool", "BatchNormalization", "CDist", "Concat", "Conv", "Div"),
    *("Dropout", "Exp", "FeatureVectorizer", "Flatten", "Gelu", "GlobalAveragePool", "Identity"),
    *("LayerNormalization", "LeakyRelu", "Log", "LogSoftmax", "MaxPool", "Mul", "Neg"),
    *("Normalizer", "Pow", "ReduceL2", "ReduceMean", "ReduceSum", "ReduceSumSquare", "Relu"),
    *("Reshape", "Scaler", "Sigmoid", "Softmax", "Sqrt", "Squeeze", "Sub", "Sum", "Tanh"),
    *("Transpose", "Unsqueeze"),
    # Quantising turns a blank into some number, which no check of the answer could find.
    *("DequantizeLinear", "DynamicQuantizeLinear", "QuantizeLinear"),
}
# A model that passes a value to one of these may have its own way with blanks.
HANDLING = {"Imputer", "IsNaN", "Where"}
KEEPING_COLUMNS = {"Cast", "Identity", "Scaler"}
# The output of these is still the same scores, with NaN in the same rows.
RESTATING = {"Cast", "Identity", "LogSoftmax", "Normalizer", "Sigmoid", "Softmax", "ZipMap"}
FLOAT_CODES = {onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT16}
MOST_COLUMNS = 2**14


class Flow(NamedTuple):
    """Which of the inputs' columns reach a tensor. Each column of each input has a bit."""

    may: int = 0
    must: int = 0
    columns: tuple[int, ...] = ()  # the bit for each of its own columns, while that is known


def find_blank_rules(
    model: onnx.ModelProto, signature: Signature, nested: Set[str]
) -> BlankRules | None:
    """Returns None if it neither weighs nor ranks.

    `nested` has the subgraphs' and functions' operators.
    """
    functions = {each.name for each in model.functions}
    nodes = [
        (node, nested if _has_subgraph(node) or node.op_type in functions else {node.op_type})
        for node in model.graph.node
    ]
    predicted: set[str] = set()
    for node, operators in nodes:
        if operators & (WEIGHING | LABELLING) or predicted.intersection(node.input):
            predicted.update(filter(None, node.output))
    if not predicted:
        return None
    floats = [name for name, port in signature.outputs.items() if port.element.kind == "float"]
    can_follow = _is_sorted(model.graph) and not nested & HANDLING
    return BlankRules(
        _needed(model.graph, nodes, signature) if can_follow else {},
        [name for name in floats if name in predicted],
        _scores(model.graph, floats),
    )


def _needed(
    graph: onnx.GraphProto, nodes: list[tuple[onnx.NodeProto, Set[str]]], signature: Signature
) -> dict[str, list[int] | None]:
    sources = _sources(signature)
    # A tensor of more axes may have blank steps or pixels, which spoil only their own place.
    in_rows = sum(flow.may for name, flow in sources.items() if _is_rows(signature.inputs[name]))
    constants = {each.name: each for each in graph.initializer if each.name not in signature.inputs}
    flows, spoiling, handled = dict(sources), 0, 0
    for node, operators in nodes:
        arriving = [flows.get(name, Flow()) for name in node.input]
        may = reduce(or_, (each.may for each in arriving), 0)
        must = reduce(or_, (each.must for each in arriving), 0)
        if not may or node.op_type in ("Shape", "Size"):
            continue
        if node.op_type in LABELLING:
            spoiling |= must
            continue
        if node.op_type in WEIGHING:
            spoiling |= must & in_rows
        if node.op_type in HANDLING or (node.op_type == "Equal" and len({*node.input}) == 1):
            handled |= may
        if picked := _picked_columns(node, arriving[0], constants):
            bits = sum(1 << bit for bit in set(picked))
            flow = Flow(bits, bits, picked)
        elif _spreads(node, operators):
            flow = Flow(may, must, arriving[0].columns if node.op_type in KEEPING_COLUMNS else ())
        else:
            flow = Flow(may)
        flows.update(dict.fromkeys(filter(None, node.output), flow))
    spoiling &= ~handled
    return {
        name: None
        if spoiling & flow.may == flow.may
        else [column for column, bit in enumerate(flow.columns) if spoiling >> bit & 1]
        for name, flow in sources.items()
        if spoiling & flow.may
    }


def _sources(signature: Signature) -> dict[str, Flow]:
    sources, first = {}, 0
    for name, port in signature.inputs.items():
        if port.is_floats:
            width = port.sizes[1] if port.sizes and len(port.sizes) == 2 else 0
            columns = tuple(range(first, first + width)) if width <= MOST_COLUMNS else ()
            count = len(columns) or 1
            bits = ((1 << count) - 1) << first
            sources[name] = Flow(bits, bits, columns)
            first += count
    return sources


def _picked_columns(
    node: onnx.NodeProto, source: Flow, constants: dict[str, onnx.TensorProto]
) -> tuple[int, ...]:
    """Returns the columns that a node takes from a matrix, as a ColumnTransformer does."""
    is_gather = node.op_type == "Gather" and _integer(node, "axis") in (1, -1)
    if not source.columns or not (is_gather or node.op_type == "ArrayFeatureExtractor"):
        return ()
    indices = constants.get(node.input[1])
    if indices is None or len(indices.dims) != 1 or indices.external_data:
        return ()
    width, places = len(source.columns), numpy_helper.to_array(indices).tolist()
    return tuple(source.columns[at] for at in places if -width <= at < width)


def _spreads(node: onnx.NodeProto, operators: Set[str]) -> bool:
    if node.op_type == "Cast":
        return _integer(node, "to") in FLOAT_CODES
    # Nearest neighbours' distances come from a Scan. Other control flow may not run its body.
    return operators <= SPREADING and (node.op_type == "Scan" or node.op_type in SPREADING)


def _scores(graph: onnx.GraphProto, floats: list[str]) -> dict[str, list[str]]:
    origins: dict[str, str] = {}  # for a tensor that restates another, the first of them
    ranked: dict[str, set[str]] = {}  # for a tensor made from labels, the origins of their scores
    for node in graph.node:
        inherited = {origin for name in node.input for origin in ranked.get(name, ())}
        if inherited:
            ranked.update(dict.fromkeys(filter(None, node.output), inherited))
        if node.op_type in RESTATING:
            origins[node.output[0]] = origins.get(node.input[0], node.input[0])
        elif node.op_type in RANKING:
            ranked[node.output[-1]] = inherited | {origins.get(node.input[0], node.input[0])}
        elif node.op_type in CLASSIFYING:
            ranked[node.output[0]] = inherited | {node.output[-1]}
    return {
        label.name: [name for name in floats if origins.get(name, name) in ranked[label.name]]
        for label in graph.output
        if label.name in ranked
    }


def _is_rows(port: Port) -> bool:
    return port.sizes is not None and len(port.sizes) <= 2


def _is_sorted(graph: onnx.GraphProto) -> bool:
    """ONNX asks for each node to follow those that feed it, but the runtime does not."""
    to_come = {name for node in graph.node for name in node.output if name}
    for node in graph.node:
        if to_come.intersection(node.input):
            return False
        to_come.difference_update(node.output)
    return True


def _has_subgraph(node: onnx.NodeProto) -> bool:
    return any(each.HasField("g") or each.graphs for each in node.attribute)


def _integer(node: onnx.NodeProto, name: str) -> int | None:
    return next((each.i for each in node.attribute if each.name == name), None)
