"""Operators that move or repeat elements without computing any."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from inference.engine.batching.alignment import broadcast
from inference.engine.batching.errors import USES_ROW_COUNT, NodeUnproved
from inference.engine.batching.nodes import Node, Rule
from inference.engine.batching.sizes import ONE, ROWS, Size, derived, product, size, unknown
from inference.engine.batching.values import (
    PaddedTokens,
    Tensor,
    filled,
    from_array,
    position,
    reshaped,
    small_shape,
)


def reshape(node: Node) -> Tensor:
    x, wanted = node.raw(0), node.sizes(1)
    shape = [
        entry if entry == -1 else _length(x, axis, entry, node.attribute("allowzero", 0))
        for axis, entry in enumerate(wanted)
    ]
    if wanted.count(size(-1)) > 1:
        raise NodeUnproved("leaves more than one length to be inferred")
    for axis, entry in enumerate(wanted):
        if entry == -1:
            shape[axis] = _inferred(product(x.shape), product(shape[:axis] + shape[axis + 1 :]))
    return reshaped(x, shape)


def _length(x: Tensor, axis: int, entry: Size, allows_zero: bool) -> Size:
    """Returns what an entry of Reshape's shape means.

    A 0 copies the input's length, even if computed.
    """
    if entry.least >= (0 if allows_zero else 1):
        return entry
    copied = x.shape[axis] if axis < x.rank else ONE
    if entry in (0, copied):
        return copied
    if entry.counts_rows or copied.counts_rows:
        raise NodeUnproved("takes a length that may turn out to be 0 or -1")
    # If this turns out to be -1, it is free of the rows only where another entry counts them.
    # Where none does, the symbol cannot divide the total, and the node is refused.
    return unknown()


def _inferred(total: Size, others: Size) -> Size:
    if exact := total.divided_by(others):
        return exact
    total_a_row, others_a_row = total.divided_by(ROWS), others.divided_by(ROWS)
    if total_a_row and others_a_row:
        total, others = total_a_row, others_a_row
    if total.counts_rows or others.counts_rows:
        raise NodeUnproved("reshapes in a way that may move values between rows")
    return derived("div", total, others, least=min(max(total.least, 0), 1))


def flatten(node: Node) -> Tensor | PaddedTokens:
    axis = node.attribute("axis", 1)
    if isinstance(tokens := node.inputs[0], PaddedTokens) and axis == 1:
        return replace(tokens, rank=2)
    x = node.raw(0)
    return reshaped(x, (product(x.shape[:axis]), product(x.shape[axis:])))


def squeeze(node: Node) -> Tensor:
    x = node.raw(0)
    axes = [x.position(axis) for axis in node.numbers(1, "axes")]
    if not axes:
        if any(length.number is None and length.least <= 1 for length in x.shape):
            raise NodeUnproved("names no axes, and so drops a dynamic one whenever its length is 1")
        axes = [axis for axis, length in enumerate(x.shape) if length == 1]
    return _renumbered(x, [axis for axis in range(x.rank) if axis not in axes])


def unsqueeze(node: Node) -> Tensor:
    x, axes = node.raw(0), node.numbers(1, "axes")
    layout: list[int | Size] = list(range(x.rank))
    for axis in sorted(position(axis, x.rank + len(axes)) for axis in axes):
        layout.insert(axis, ONE)
    return _renumbered(x, layout)


def _renumbered(x: Tensor, layout: Sequence[int | Size]) -> Tensor:
    """Adds or drops axes of length one."""
    result = x.rearranged(layout)
    return reshaped(x, result.shape) if x.axis is None else result.holding(x)


def transpose(node: Node) -> Tensor:
    x = node.raw(0)
    order = [x.position(axis) for axis in node.attribute("perm", reversed(range(x.rank)))]
    if sorted(order) != list(range(x.rank)):
        raise NodeUnproved("has an order of axes that does not fit its input")
    if x.items is not None:
        return from_array(x.items.transpose(order))
    return x.rearranged(order).holding(x)


def expand(node: Node) -> Tensor:
    x, target = node.raw(0), filled(node.sizes(1))
    if x.axis is not None and target.axis is not None:
        target = replace(target, outer=x.outer)
    result = broadcast(x, target)
    shape = small_shape(result.shape)
    if x.items is not None and shape is not None:
        return from_array(np.broadcast_to(x.items, shape))
    if x.counts_rows:
        raise NodeUnproved(USES_ROW_COUNT)
    return result.holding(x)


def tile(node: Node) -> Tensor:
    x, repeats = node.tensor(0), node.sizes(1)
    result = filled(length * times for length, times in zip(x.shape, repeats, strict=True))
    if x.axis is None:
        return result
    return Tensor(result.shape, x.axis, x.outer * repeats[x.axis])


RULES = (
    Rule("Expand", expand),
    Rule("Flatten", flatten, "axis"),
    Rule("Reshape", reshape, "allowzero"),
    Rule("Squeeze", squeeze, "axes"),
    Rule("Tile", tile),
    Rule("Transpose", transpose, "perm"),
    Rule("Unsqueeze", unsqueeze, "axes"),
)
