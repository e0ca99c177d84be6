"""Operators that read or write elements by their indices."""

import numpy as np

from inference.engine.batching.errors import MIXES_ROWS, USES_ROW_PLACE, NodeUnproved
from inference.engine.batching.nodes import Node, Rule, as_plain
from inference.engine.batching.sizes import ROWS, Size, unknown
from inference.engine.batching.values import (
    RowCoordinates,
    Tensor,
    from_array,
    position,
    small_shape,
)


def gather(node: Node) -> Tensor:
    data, indices = node.raw(0), node.raw(1)
    axis = data.position(node.attribute("axis", 0))
    before, after = range(axis), range(axis + 1, data.rank)
    if indices.axis is None:
        result = data.rearranged([*before, *as_plain(indices).shape, *after])
        if data.items is not None and indices.items is not None:
            numbers = [each.number for each in indices.items.flat]
            if None not in numbers and small_shape(result.shape) is not None:
                picked = np.array(numbers, dtype=int).reshape(indices.items.shape)
                return from_array(data.items.take(picked, axis))
        as_plain(data)
        return result
    if as_plain(data).axis is None:
        as_plain(indices)
    elif data.axis != axis or not _stay_in_their_rows(indices, data):
        raise NodeUnproved("picks values by indices that may point into another row")
    return indices.rearranged([*data.shape[:axis], *range(indices.rank), *data.shape[axis + 1 :]])


def _stay_in_their_rows(indices: Tensor, data: Tensor) -> bool:
    """Says whether they are `row * width + column`, as in torch's `x[arange(rows), columns]`."""
    if data.axis is None or data.outer != 1 or not indices.bounds or indices.row_step is None:
        return False
    width, (low, high) = indices.row_step, indices.bounds
    return data.shape[data.axis] == ROWS * width and low.least >= 0 and (width - high).least > 0


def gather_elements(node: Node) -> Tensor:
    data, indices = node.tensor(0), node.tensor(1)
    axis = data.position(node.attribute("axis", 0))
    data.require_apart([axis])
    # Along every other axis, an index's own position says where it reads.
    if data.axis is not None or indices.axis != axis:
        data.require_aligned(indices, data.axis)
    return indices.with_shape(indices.shape)


def scatter_elements(node: Node) -> Tensor:
    data = node.tensor(0)
    data.require_apart([node.attribute("axis", 0)])
    for index in (1, 2):
        data.require_aligned(node.tensor(index), data.axis)
    return data.with_shape(data.shape)


def _coordinates(node: Node) -> tuple[Tensor, int]:
    """Returns the indices of GatherND or ScatterND, and how many of the data's axes each fixes."""
    value = node.inputs[1]
    indices = value.layout if isinstance(value, RowCoordinates) else node.tensor(1)
    depth = indices.shape[-1].number
    if depth is None:
        raise NodeUnproved("takes indices whose length is not known")
    if isinstance(value, RowCoordinates):
        data = node.tensor(0)
        if data.axis != 0 or data.shape[0] != ROWS or node.attribute("batch_dims", 0):
            raise NodeUnproved(USES_ROW_PLACE)
    return indices, depth


def gather_nd(node: Node) -> Tensor:
    data, (indices, depth) = node.tensor(0), _coordinates(node)
    leading = node.attribute("batch_dims", 0)
    if indices.axis is None:
        return data.rearranged([*indices.shape[:-1], *range(leading + depth, data.rank)])
    if indices.axis < leading:
        indices.require_aligned(data, indices.axis)
    elif data.axis is not None and not isinstance(node.inputs[1], RowCoordinates):
        raise NodeUnproved(MIXES_ROWS)
    return indices.rearranged([*range(indices.rank - 1), *data.shape[leading + depth :]])


def scatter_nd(node: Node) -> Tensor:
    data, (indices, depth), updates = node.tensor(0), _coordinates(node), node.tensor(2)
    if isinstance(node.inputs[1], RowCoordinates):
        indices.require_aligned(updates, indices.axis)
    else:
        node.shared(1)
        data.require_apart(range(depth))
        axis = None if data.axis is None else data.axis - depth + indices.rank - 1
        data.require_aligned(updates, axis)
    return data.with_shape(data.shape)


def one_hot(node: Node) -> Tensor:
    indices = node.tensor(0)
    node.require_shared(1)
    depth = node.shared(1).items
    layout: list[int | Size] = list(range(indices.rank))
    axis = position(node.attribute("axis", -1), indices.rank + 1)
    layout.insert(axis, unknown() if depth is None else depth.item())
    return indices.rearranged(layout)


RULES = (
    Rule("Gather", gather, "axis"),
    Rule("GatherElements", gather_elements, "axis"),
    Rule("GatherND", gather_nd, "batch_dims"),
    Rule("OneHot", one_hot, "axis"),
    Rule("Scatter ScatterElements", scatter_elements, "axis reduction"),
    Rule("ScatterND", scatter_nd, "reduction"),
)
