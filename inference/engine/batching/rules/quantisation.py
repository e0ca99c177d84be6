"""Operators on quantised tensors, whose scales and zero points must not depend on the batch."""

from collections.abc import Iterable

from inference.engine.batching.alignment import broadcast
from inference.engine.batching.errors import NodeUnproved
from inference.engine.batching.nodes import MICROSOFT, Node, Rule
from inference.engine.batching.rules.products import multiply, with_bias
from inference.engine.batching.rules.slicing import join
from inference.engine.batching.rules.spatial import WINDOW, convolve, global_pool, pool
from inference.engine.batching.values import Tensor


def _require_per_tensor(node: Node, indices: Iterable[int]) -> None:
    if not all(node.shared(index).is_single for index in indices if node.has(index)):
        raise NodeUnproved("has a scale or zero point that may differ from row to row")


def convert(node: Node) -> Tensor:
    x = node.tensor(0)
    node.require_shared(1)
    is_per_tensor = all(node.shared(index).is_single for index in node.given(1))
    if x.axis is not None and node.attribute("block_size", 0):
        raise NodeUnproved("has a scale for each block, which fixes the number of rows")
    if not is_per_tensor and x.axis is not None:
        x.require_apart([node.attribute("axis", 1)])
    return x.with_shape(x.shape)


def integer_matmul(node: Node) -> Tensor:
    _require_per_tensor(node, [2])
    node.require_shared(2)
    if node.tensor(1).axis is not None:
        _require_per_tensor(node, [3])
    return multiply(node, node.tensor(0), node.tensor(1))


def _scaled_product(node: Node) -> Tensor:
    _require_per_tensor(node, [1, 2])
    node.shared(4)
    node.shared(5)
    if node.tensor(3).axis is not None:
        _require_per_tensor(node, [4, 5])
    return multiply(node, node.tensor(0), node.tensor(3))


def scaled_matmul(node: Node) -> Tensor:
    _require_per_tensor(node, [6, 7])
    return _scaled_product(node)


def scaled_gemm(node: Node) -> Tensor:
    _require_per_tensor(node, [7, 8])
    return with_bias(_scaled_product(node), node, 6)


def integer_convolution(node: Node) -> Tensor:
    node.require_shared(1)
    return convolve(node, node.shared(3 if node.operator == "QLinearConv" else 1))


def scaled_pair(node: Node) -> Tensor:
    _require_per_tensor(node, [1, 2, 4, 5, 6, 7])
    return broadcast(node.tensor(0), node.tensor(3))


def scaled_activation(node: Node) -> Tensor:
    _require_per_tensor(node, node.given(1))
    return broadcast(node.tensor(0))


def scaled_pool(node: Node) -> Tensor:
    _require_per_tensor(node, node.given(1))
    if node.attribute("channels_last", 0):
        raise NodeUnproved("has its channels last, which the proof does not follow")
    return pool(node) if node.operator == "QLinearAveragePool" else global_pool(node)


def scaled_concat(node: Node) -> Tensor:
    parts = range(2, len(node.inputs), 3)
    _require_per_tensor(node, [index for index in node.given() if index not in parts])
    return join([*map(node.tensor, parts)], node.tensor(2).position(node.attribute("axis")))


RULES = (
    Rule(
        "DequantizeLinear QuantizeLinear",
        convert,
        "axis block_size output_dtype precision saturate",
    ),
    Rule("ConvInteger QLinearConv", integer_convolution, f"{WINDOW} group"),
    Rule("MatMulInteger", integer_matmul),
    Rule("QLinearMatMul", scaled_matmul),
    Rule("DequantizeLinear QuantizeLinear", convert, "axis", MICROSOFT, inputs=3),
    Rule("QGemm", scaled_gemm, "alpha transA transB", MICROSOFT, inputs=9),
    Rule("QLinearAdd QLinearMul", scaled_pair, "", MICROSOFT, inputs=8),
    Rule("QLinearConcat", scaled_concat, "axis", MICROSOFT),
    Rule("QLinearLeakyRelu QLinearSigmoid", scaled_activation, "alpha", MICROSOFT, inputs=5),
    Rule(
        "QLinearAveragePool QLinearGlobalAveragePool",
        scaled_pool,
        f"{WINDOW} ceil_mode channels_last count_include_pad",
        MICROSOFT,
        inputs=5,
    ),
)
