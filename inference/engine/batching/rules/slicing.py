"""Operators that cut tensors, join them or pad them along some axes."""

from collections.abc import Sequence

import numpy as np

from inference.engine.batching.errors import MIXES_ROWS, USES_ROW_COUNT, NodeUnproved
from inference.engine.batching.nodes import Node, Rule, as_plain
from inference.engine.batching.sizes import (
    ENDLESS,
    ZERO,
    Size,
    derived,
    larger,
    size,
    smaller,
    unknown,
)
from inference.engine.batching.values import (
    RowCoordinates,
    Tensor,
    from_array,
    items_of,
    small_shape,
)


def take_slice(node: Node) -> Tensor:
    x, starts, ends = node.raw(0), node.sizes(1, "starts"), node.sizes(2, "ends")
    axes = [x.position(axis) for axis in node.numbers(3, "axes") or range(len(starts))]
    steps = node.numbers(4) or [1] * len(starts)
    if len(set(axes)) != len(axes):
        raise NodeUnproved("names an axis twice")
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        x = _slice_axis(x, axis, start, end, step)
    return x


def _slice_axis(x: Tensor, axis: int, start: Size, end: Size, step: int) -> Tensor:
    length = x.shape[axis]
    if start == 0 and step == 1 and (end == length or end.least >= ENDLESS):
        return x
    x.require_apart([axis])
    if start.counts_rows or end.counts_rows:
        raise NodeUnproved(USES_ROW_COUNT)
    if step < 0 and end.least >= ENDLESS:
        raise NodeUnproved("has an end that the runtime's kernel and its rewrites read differently")
    indices = _fixed_indices(length, start, end, step)
    if indices is not None and x.items is not None:
        return from_array(x.items.take(np.array(indices, dtype=int), axis))
    if x.counts_rows:
        raise NodeUnproved(USES_ROW_COUNT)
    first, last = _clamped(start, length), _clamped(end, length)
    if indices is not None:
        kept = size(len(indices))
    elif step == 1 and first is not None and last is not None:
        kept = larger(last - first, ZERO)
    else:
        kept = derived("slice", length, start, end, step)
    return x.resized({axis: kept}).holding(x)


def _fixed_indices(length: Size, start: Size, end: Size, step: int) -> range | None:
    if length.number is None or start.number is None or end.number is None:
        return None
    # Going backwards from before the first element, the runtime takes it and Python does not.
    if step < 0 and start.number < -length.number:
        return None
    return range(length.number)[start.number : end.number : step]


def _clamped(index: Size, length: Size) -> Size | None:
    """Returns an index as a position within an axis, if its sign is known."""
    if index.least >= ENDLESS:
        return length
    if index.least >= 0:
        return smaller(index, length)
    return larger(length + index, ZERO) if (index * -1).least > 0 else None


def concat(node: Node) -> Tensor | RowCoordinates:
    first, *others = map(node.raw, node.given())
    axis = first.position(node.attribute("axis"))
    is_row_index = first.row_step == 1 and first.bounds == (ZERO, ZERO)
    if is_row_index and axis == first.rank - 1 and first.shape[axis] == 1:
        return RowCoordinates(join([first.with_shape(first.shape), *others], axis))
    return join([first, *others], axis)


def join(parts: Sequence[Tensor], axis: int) -> Tensor:
    first = parts[0]
    if any(part.rank != first.rank for part in parts):
        raise NodeUnproved("joins tensors of different ranks")
    for part in parts:
        part.require_apart([axis])
        first.require_aligned(part, first.axis)
    shape = [_common_length(parts, each) for each in range(first.rank)]
    shape[axis] = sum((part.shape[axis] for part in parts), ZERO)
    if small_shape(tuple(shape)) is not None and any(part.items is not None for part in parts):
        items = [known for part in parts if (known := items_of(part)) is not None]
        if len(items) == len(parts):
            return from_array(np.concatenate(items, axis))
    for part in parts:
        as_plain(part)
    return first.with_shape(shape)


def _common_length(parts: Sequence[Tensor], axis: int) -> Size:
    if all(part.shape[axis] == parts[0].shape[axis] for part in parts):
        return parts[0].shape[axis]
    # The runtime lets an empty part have other lengths than the rest.
    filled = (part for part in parts if all(length.least > 0 for length in part.shape))
    return next((part.shape[axis] for part in filled), unknown())


def split(node: Node) -> list[Tensor]:
    x = node.raw(0)
    axis = x.position(node.attribute("axis", 0))
    x.require_apart([axis])
    lengths = node.shared_sizes(1, "split") or _even_parts(x.shape[axis], len(node.output_names))
    return cut(x, axis, lengths)


def _even_parts(length: Size, count: int) -> list[Size]:
    if exact := length.divided_by(size(count)):
        return [exact] * count
    if length.number is None:
        return [derived("part", length, count, index) for index in range(count)]
    part = -(-length.number // count)
    return [size(part)] * (count - 1) + [length - part * (count - 1)]


def cut(x: Tensor, axis: int, lengths: Sequence[Size]) -> list[Tensor]:
    x.require_apart([axis])
    numbers = [length.number for length in lengths if length.number is not None]
    if x.items is not None and len(numbers) == len(lengths):
        return [from_array(part) for part in np.split(x.items, np.cumsum(numbers)[:-1], axis)]
    return [as_plain(x).resized({axis: length}) for length in lengths]


def pad(node: Node) -> Tensor:
    x, pads = node.tensor(0), node.shared_sizes(1, "pads")
    node.require_shared(2)
    axes = [x.position(axis) for axis in node.numbers(3) or range(x.rank)]
    if len(set(axes)) != len(axes):
        raise NodeUnproved("names an axis twice")
    lengths = {}
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        if axis == x.axis and (before, after) != (ZERO, ZERO):
            raise NodeUnproved(MIXES_ROWS)
        lengths[axis] = x.shape[axis] + before + after
    return x.resized(lengths)


RULES = (
    Rule("Concat", concat, "axis"),
    Rule("Pad", pad, "mode pads value"),
    Rule("Slice", take_slice, "axes ends starts"),
    Rule("Split", split, "axis num_outputs split"),
)
