"""Infers the types and shapes of a model's values, on a copy of its graph that has no weights."""

import math
from collections.abc import Iterable, Iterator

import onnx
from onnx import GraphProto, NodeProto, TensorProto, helper

LARGEST_COPIED = 128
UNKNOWN_SHAPE = "an unknown shape"

# ONNX's inference does not know the runtime's own operators. For these, each output that is listed
# has the element type of the input whose position it is mapped to.
SAME_TYPES = {
    **{
        f"com.microsoft.{name}": {0: 0}
        for name in (
            *("Attention", "MultiHeadAttention", "GroupQueryAttention", "RotaryEmbedding"),
            *("Gelu", "FastGelu", "BiasGelu", "QuickGelu", "BiasSplitGelu", "BiasAdd"),
            *("FusedConv", "NhwcConv", "FusedMatMul", "MatMulNBits", "GroupNorm"),
        )
    },
    "SimplifiedLayerNormalization": {0: 1},
    "com.microsoft.EmbedLayerNormalization": {0: 2, 1: 0, 2: 2},
    "com.microsoft.SkipGroupNorm": {0: 0, 1: 0},
    "com.microsoft.SkipLayerNormalization": {0: 0, 3: 0},
    "com.microsoft.SkipSimplifiedLayerNormalization": {0: 0, 3: 0},
}


def operator(node: NodeProto) -> str:
    """Returns the operator's name, after its domain unless that is the standard one."""
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def subgraphs(nodes: Iterable[NodeProto]) -> Iterator[GraphProto]:
    return (each.g for node in nodes for each in node.attribute if each.HasField("g"))


def infer_types(model: onnx.ModelProto) -> GraphProto:
    """Returns a graph with the same values and subgraphs as the model's, and their types.

    Declared shapes are often wrong, so only those of the inputs count, which the runtime enforces.
    """
    outline = onnx.ModelProto(ir_version=max(model.ir_version, 4))
    outline.opset_import.extend(model.opset_import)
    outline.functions.extend(model.functions)
    _outline(model.graph, outline.graph, has_fixed_defaults=model.ir_version < 4)
    for given, copy in zip(model.graph.input, outline.graph.input, strict=True):
        copy.CopyFrom(given)
        for dim in copy.type.tensor_type.shape.dim:
            if dim.dim_value <= 0:
                dim.Clear()
    outline.graph.input.append(
        helper.make_tensor_value_info(UNKNOWN_SHAPE, TensorProto.INT64, None)
    )
    try:
        return onnx.shape_inference.infer_shapes(outline).graph
    except onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError:
        return outline.graph


def _outline(graph: GraphProto, copy: GraphProto, has_fixed_defaults: bool = False) -> None:
    for field in ("input", "output", "value_info"):
        getattr(copy, field).extend(getattr(graph, field))
        for value in getattr(copy, field):
            _forget_shape(value.type)
    replaceable = set() if has_fixed_defaults else {each.name for each in graph.input}
    copy.initializer.extend(
        _without_weights(each) for each in graph.initializer if each.name not in replaceable
    )
    for node in graph.node:
        if same_types := SAME_TYPES.get(operator(node)):
            copy.node.extend(
                helper.make_node("Reshape", [node.input[source], UNKNOWN_SHAPE], [node.output[at]])
                for at, source in same_types.items()
                if at < len(node.output) and node.output[at] and source < len(node.input)
            )
            continue
        outlined = copy.node.add(op_type=node.op_type, domain=node.domain, overload=node.overload)
        outlined.input.extend(node.input)
        outlined.output.extend(node.output)
        for each in node.attribute:
            if each.HasField("g"):
                _outline(each.g, outlined.attribute.add(name=each.name, type=each.type).g)
            elif each.HasField("t"):
                outlined.attribute.add(name=each.name, type=each.type, t=_without_weights(each.t))
            else:
                outlined.attribute.append(each)


def _forget_shape(kind: onnx.TypeProto) -> None:
    while (wrapper := kind.WhichOneof("value")) in ("optional_type", "sequence_type"):
        kind = getattr(kind, wrapper).elem_type
    if kind.HasField("tensor_type"):
        kind.tensor_type.ClearField("shape")


def _without_weights(tensor: TensorProto) -> TensorProto:
    if math.prod(tensor.dims) <= LARGEST_COPIED:
        return tensor
    return TensorProto(
        name=tensor.name,
        dims=tensor.dims,
        data_type=tensor.data_type,
        data_location=TensorProto.EXTERNAL,
    )
