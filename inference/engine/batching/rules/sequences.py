"""Sequences of a known length, which exporters use to split and to stack tensors."""

from inference.engine.batching.errors import NodeUnproved
from inference.engine.batching.nodes import Node, Rule
from inference.engine.batching.rules.slicing import cut, join
from inference.engine.batching.sizes import ONE, Size, size
from inference.engine.batching.values import MOST_ITEMS, Tensor, TensorList, position


def _tensors(node: Node) -> tuple[Tensor, ...]:
    if not isinstance(sequence := node.inputs[0], TensorList):
        raise NodeUnproved("takes a sequence that has an entry for each row")
    return sequence.tensors


def construct(node: Node) -> TensorList:
    return TensorList(tuple(map(node.tensor, node.given())))


def element(node: Node) -> Tensor:
    (index,) = node.numbers(1)
    return _tensors(node)[index]


def split(node: Node) -> TensorList:
    x = node.tensor(0)
    axis = x.position(node.attribute("axis", 0))
    x.require_apart([axis])
    if node.has(1) and node.raw(1).rank == 1:
        return TensorList(tuple(cut(x, axis, node.shared_sizes(1))))
    (step,), length = node.numbers(1) or [1], x.shape[axis].number
    if length is None or length > step * MOST_ITEMS:
        raise NodeUnproved("gives a sequence whose length is not known")
    parts = cut(x, axis, [size(min(step, length - start)) for start in range(0, length, step)])
    if node.attribute("keepdims", 1):
        return TensorList(tuple(parts))
    if node.has(1):
        raise NodeUnproved("has both lengths and keepdims=0, whose meaning is unclear")
    others = [each for each in range(x.rank) if each != axis]
    return TensorList(tuple(part.rearranged(others) for part in parts))


def concat(node: Node) -> Tensor:
    parts, stacks = _tensors(node), node.attribute("new_axis", 0)
    axis = position(node.attribute("axis"), parts[0].rank + bool(stacks))
    if stacks:
        parts = tuple(part.rearranged(_with_new_axis(part, axis)) for part in parts)
    return join(parts, axis)


def _with_new_axis(tensor: Tensor, axis: int) -> list[int | Size]:
    return [*range(axis), ONE, *range(axis, tensor.rank)]


RULES = (
    Rule("ConcatFromSequence", concat, "axis new_axis"),
    Rule("SequenceAt", element),
    Rule("SequenceConstruct", construct),
    Rule("SplitToSequence", split, "axis keepdims"),
)
