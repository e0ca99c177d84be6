"""Operators that reduce, normalise, sort or accumulate along some axes."""

from collections.abc import Iterable
from dataclasses import replace

from inference.engine.batching.alignment import broadcast
from inference.engine.batching.errors import NodeUnproved
from inference.engine.batching.nodes import MICROSOFT, Node, Rule
from inference.engine.batching.sizes import ONE, ZERO, product, size
from inference.engine.batching.values import Tensor, from_items


def _reduced(x: Tensor, axes: Iterable[int], keeps_axes: bool) -> Tensor:
    positions = {x.position(axis) for axis in axes}
    x.require_apart(positions)
    if keeps_axes:
        return x.resized(dict.fromkeys(positions, ONE))
    return x.rearranged([axis for axis in range(x.rank) if axis not in positions])


def _mixed(x: Tensor, axes: Iterable[int]) -> Tensor:
    x.require_apart(axes)
    return x.with_shape(x.shape)


def reduce(node: Node) -> Tensor:
    x, axes = node.raw(0), node.numbers(1, "axes")
    if not axes and not node.attribute("noop_with_empty_axes", 0):
        axes = list(range(x.rank))
    result = _reduced(x, axes, node.attribute("keepdims", 1))
    if node.operator == "ReduceProd" and x.items is not None and result.is_single:
        return from_items([product(x.items.flat)], [1] * result.rank)
    node.tensor(0)
    return result


def index_of_extreme(node: Node) -> Tensor:
    x, axis = node.tensor(0), node.attribute("axis", 0)
    result = _reduced(x, [axis], node.attribute("keepdims", 1))
    return replace(result, bounds=(ZERO, x.shape[axis] - 1))


def softmax(node: Node) -> Tensor:
    x = node.tensor(0)
    if node.opset < 13:
        # It flattens its input to a matrix, so it mixes every axis from this one on.
        return _mixed(x, range(x.position(node.attribute("axis", 1)), x.rank))
    return _mixed(x, [node.attribute("axis", -1)])


def lp_normalisation(node: Node) -> Tensor:
    return _mixed(node.tensor(0), [node.attribute("axis", -1)])


def mean_variance_normalisation(node: Node) -> Tensor:
    x = node.tensor(0)
    return _mixed(x, node.attribute("axes", [0, 2, 3]) or range(x.rank))


def accumulate(node: Node) -> Tensor:
    (axis,) = node.numbers(1)
    return _mixed(node.tensor(0), [axis])


def triangle(node: Node) -> Tensor:
    node.require_shared(1)
    return _mixed(node.tensor(0), [-2, -1])


def top_k(node: Node) -> list[Tensor]:
    x, axis = node.tensor(0), node.attribute("axis", -1)
    x.require_apart([axis])
    if not node.attribute("sorted", 1):
        raise NodeUnproved("leaves the order of its results to the runtime")
    (count,) = node.shared_sizes(1) or [size(node.attribute("k"))]
    return [x.resized({axis: count})] * 2


def layer_normalisation(node: Node) -> list[Tensor]:
    x = node.tensor(0)
    axes = range(x.position(node.attribute("axis", -1)), x.rank)
    broadcast(x, *map(node.shared, node.given(1)))
    statistics = [_reduced(x, axes, keeps_axes=True)] * 2
    return [_mixed(x, axes), *(statistics if node.operator == "LayerNormalization" else [])]


def skip_layer_normalisation(node: Node) -> list[Tensor]:
    x, skip = node.batch_first(0), node.tensor(1)
    node.require_shared(2)
    x.require_aligned(broadcast(x, skip), x.axis)
    result, statistic = x.with_shape(x.shape), x.resized({-1: ONE})
    if any(node.output_names[1:3]):
        raise NodeUnproved("gives statistics that the runtime may leave unwritten")
    return [result, statistic, statistic, result]


def within_each_sample(node: Node) -> Tensor:
    node.require_shared(1)
    x = node.batch_first(0)
    return x.with_shape(x.shape)


def batch_normalisation(node: Node) -> Tensor:
    # Before opset 14, asking for the statistics is what turns training on.
    if node.attribute("training_mode", 0) or len(node.output_names) > 1:
        raise NodeUnproved("is in training mode, and so normalises over the batch")
    return within_each_sample(node)


RULES = (
    Rule(
        "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
        "ReduceSum ReduceSumSquare",
        reduce,
        "axes keepdims noop_with_empty_axes",
    ),
    Rule("ArgMax ArgMin", index_of_extreme, "axis keepdims select_last_index"),
    Rule("Hardmax LogSoftmax Softmax", softmax, "axis"),
    Rule("LpNormalization", lp_normalisation, "axis p"),
    Rule("MeanVarianceNormalization", mean_variance_normalisation, "axes"),
    Rule("CumProd CumSum", accumulate, "exclusive reverse"),
    Rule("Trilu", triangle, "upper"),
    Rule("TopK", top_k, "axis k largest sorted"),
    Rule(
        "LayerNormalization RMSNormalization SimplifiedLayerNormalization",
        layer_normalisation,
        "axis epsilon stash_type",
    ),
    Rule(
        "SkipLayerNormalization SkipSimplifiedLayerNormalization",
        skip_layer_normalisation,
        "epsilon",
        MICROSOFT,
        inputs=5,
    ),
    Rule("BatchNormalization", batch_normalisation, "epsilon momentum spatial training_mode"),
    Rule("GroupNormalization", within_each_sample, "epsilon num_groups stash_type"),
    Rule("InstanceNormalization", within_each_sample, "epsilon"),
    Rule("LRN", within_each_sample, "alpha beta bias size"),
)
