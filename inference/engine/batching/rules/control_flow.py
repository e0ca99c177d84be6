"""Branches and loops. Every row must take the same path that it would take alone."""

from collections.abc import Sequence

from inference.engine.batching.errors import NodeUnproved
from inference.engine.batching.nodes import Node, Rule, as_plain
from inference.engine.batching.sizes import Size, unknown
from inference.engine.batching.values import Tensor, Value, position


def _require_one_path(value: Value | None) -> None:
    if as_plain(value).axis is not None:
        raise NodeUnproved("lets the requests' values decide what runs for the whole batch")


def branch(node: Node) -> Sequence[Value]:
    _require_one_path(node.raw(0))
    (condition,) = node.sizes(0)
    if condition.number is not None:
        taken = "then_branch" if condition.number else "else_branch"
        return node.run_subgraph(node.attribute(taken), [])
    results = (node.run_subgraph(node.attribute(name), []) for name in node.attributes)
    return [_either(as_plain(one), as_plain(other)) for one, other in zip(*results, strict=True)]


def _either(one: Tensor, other: Tensor) -> Tensor:
    if one.rank != other.rank:
        raise NodeUnproved("has branches that give tensors of different ranks")
    one.require_aligned(other, one.axis)
    lengths = zip(one.shape, other.shape, strict=True)
    return one.with_shape(left if left == right else unknown() for left, right in lengths)


def _states(node: Node, indices: range) -> list[Tensor]:
    """Returns the values that a loop carries, less what is true only of its first iteration."""
    return [state.with_shape(state.shape) for state in map(node.tensor, indices)]


def _require_unchanged(before: Sequence[Tensor], after: Sequence[Value]) -> None:
    """If one iteration keeps the states' descriptions true, then any number of them do."""
    for old, new in zip(before, map(as_plain, after), strict=True):
        if (old.shape, old.axis, old.outer) != (new.shape, new.axis, new.outer):
            raise NodeUnproved("carries a value whose shape may change between iterations")


def _stacked(value: Value, axis: int, length: Size) -> Tensor:
    tensor = as_plain(value)
    layout: list[int | Size] = list(range(tensor.rank))
    layout.insert(position(axis, tensor.rank + 1), length)
    return tensor.rearranged(layout)


def loop(node: Node) -> list[Tensor]:
    controls = [index for index in (0, 1) if node.has(index)]
    for index in controls:
        _require_one_path(node.raw(index))
    if any(node.raw(index).rank for index in controls):
        raise NodeUnproved("has a count or a condition that is not a scalar")
    states = _states(node, range(2, len(node.inputs)))
    goes_on, *results = node.run_subgraph(node.attribute("body"), [Tensor(()), Tensor(()), *states])
    _require_one_path(goes_on)
    _require_unchanged(states, results[: len(states)])
    collected = results[len(states) :]
    if collected:
        _require_an_iteration([node.sizes(index)[0] for index in controls])
    iterations = unknown(least=1)
    return states + [_stacked(each, 0, iterations) for each in collected]


def _require_an_iteration(limits: Sequence[Size]) -> None:
    # With no iteration, the runtime makes up the shape of what would have been collected.
    if any(limit.least < 1 for limit in limits):
        raise NodeUnproved("collects values from a loop that may not run at all")


def scan(node: Node) -> list[Tensor]:
    if node.opset < 9:
        raise NodeUnproved("is of opset 8, in which it has a batch axis of its own")
    count = node.attribute("num_scan_inputs")
    states = _states(node, range(len(node.inputs) - count))
    slices, lengths = [], []
    for index, axis in enumerate(node.attribute("scan_input_axes") or [0] * count, len(states)):
        x = node.tensor(index)
        slices.append(x.rearranged([each for each in range(x.rank) if each != x.position(axis)]))
        lengths.append(x.shape[axis])
    _require_an_iteration(lengths)
    results = node.run_subgraph(node.attribute("body"), [*states, *slices])
    _require_unchanged(states, results[: len(states)])
    collected = results[len(states) :]
    axes = node.attribute("scan_output_axes") or [0] * len(collected)
    return states + [
        _stacked(each, axis, lengths[0]) for each, axis in zip(collected, axes, strict=True)
    ]


RULES = (
    Rule("If", branch, "else_branch then_branch"),
    Rule("Loop", loop, "body"),
    Rule(
        "Scan",
        scan,
        "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
        "scan_output_directions",
    ),
)
