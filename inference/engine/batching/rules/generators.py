"""Operators that make a tensor from attributes or sizes alone."""

import math

from inference.engine.batching import constants
from inference.engine.batching.errors import USES_ROW_COUNT, NodeUnproved
from inference.engine.batching.nodes import Node, Rule
from inference.engine.batching.sizes import ONE, ROWS, ZERO, larger, product, size, unknown
from inference.engine.batching.values import MOST_ITEMS, Tensor, filled, from_items, small_shape


def constant(node: Node) -> Tensor:
    (name,) = node.attributes
    value = node.attribute(name)
    if name in ("value", "sparse_value"):
        return constants.describe(value, node.folder)
    if name == "value_int":
        return from_items([value], ())
    if name == "value_ints" and len(value) <= MOST_ITEMS:
        return from_items(value)
    if name == "value_floats" and len(value) <= MOST_ITEMS:
        return Tensor((size(len(value)),), floats=tuple(value))
    return Tensor((size(len(value)),) if isinstance(value, list) else ())


def constant_of_shape(node: Node) -> Tensor:
    result = filled(node.sizes(0))
    shape = small_shape(result.shape)
    if shape is not None and "value" in node.attributes:
        items = constants.describe(node.attribute("value"), node.folder).items
        if items is not None:
            return from_items([items.item()] * math.prod(shape), shape)
    return result


def shape(node: Node) -> Tensor:
    lengths = node.raw(0).shape
    return from_items(lengths[node.attribute("start", 0) : node.attribute("end")])


def element_count(node: Node) -> Tensor:
    return from_items([product(node.raw(0).shape)], ())


def number_range(node: Node) -> Tensor:
    if all(node.raw(index).items is None for index in range(3)):
        node.require_shared(0)  # They may be floats.
        return Tensor((unknown(),))
    (start,), (limit,), (step,) = map(node.sizes, range(3))
    if (start, limit, step) == (ZERO, ROWS, ONE):
        return Tensor((ROWS,), axis=0, row_step=ONE, bounds=(ZERO, ZERO))
    if start.counts_rows or limit.counts_rows or step.counts_rows:
        raise NodeUnproved(USES_ROW_COUNT)
    if start.number is not None and limit.number is not None and step.number:
        numbers = range(start.number, limit.number, step.number)
        if len(numbers) <= MOST_ITEMS:
            return from_items(numbers)
    if step == 1:
        return Tensor((larger(limit - start, ZERO),), bounds=(start, limit - 1))
    return Tensor((unknown(),))


RULES = (
    Rule(
        "Constant",
        constant,
        "sparse_value value value_float value_floats value_int value_ints value_string "
        "value_strings",
    ),
    Rule("ConstantOfShape", constant_of_shape, "value"),
    Rule("Range", number_range, "stash_type"),
    Rule("Shape", shape, "start end"),
    Rule("Size", element_count),
)
