"""Elementwise operators that exporters also use to compute shapes and indices."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np
from onnx import TensorProto

from inference.engine.batching.alignment import broadcast
from inference.engine.batching.errors import USES_ROW_COUNT, NodeUnproved
from inference.engine.batching.nodes import Node, Rule, as_plain
from inference.engine.batching.sizes import (
    ENDLESS,
    ONE,
    ZERO,
    Size,
    derived,
    larger,
    size,
    smaller,
    unknown,
)
from inference.engine.batching.values import Items, Tensor, from_array, items_of, small_shape


def _divide(left: Size, right: Size) -> Size:
    if left.number is not None and right.number:
        quotient = abs(left.number) // abs(right.number)
        return size(quotient if left.number * right.number >= 0 else -quotient)
    least = 0 if min(left.least, right.least) >= 0 else -math.inf
    return left.divided_by(right) or derived("div", left, right, least=least)


def _remainder(left: Size, right: Size) -> Size:
    # With a negative operand, the result depends on the attribute `fmod`.
    if min(left.least, right.least) < 0:
        return _undecided(left, right)
    if left.number is not None and right.number:
        return size(left.number % right.number)
    return ZERO if left.divided_by(right) else derived("mod", left, right)


def _less(left: Size, right: Size) -> Size:
    if (right - left).least > 0:
        return ONE
    return ZERO if (left - right).least >= 0 else derived("less", left, right)


def _equal(left: Size, right: Size) -> Size:
    if left == right:
        return ONE
    differ = (left - right).least > 0 or (right - left).least > 0
    return ZERO if differ else derived("equal", left, right)


def _choose(condition: Size, if_true: Size, if_false: Size) -> Size:
    if condition.number is not None:
        return if_true if condition.number else if_false
    return derived("where", condition, if_true, if_false, least=min(if_true.least, if_false.least))


def _undecided(*operands: Size) -> Size:
    if any(each.counts_rows for each in operands):
        raise NodeUnproved(USES_ROW_COUNT)
    return unknown(-math.inf)


def _within_int32(value: Size) -> Size:
    """The element type is not followed, so a value that may have overflowed is forgotten."""
    return (
        value if all(abs(each) <= ENDLESS for each in value.terms.values()) else _undecided(value)
    )


ON_SIZES: dict[str, Callable[..., Size]] = {
    "Abs": lambda value: larger(value, value * -1),
    "Add": operator.add,
    "And": operator.mul,
    "Div": _divide,
    "Equal": _equal,
    "Greater": lambda left, right: _less(right, left),
    "GreaterOrEqual": lambda left, right: ONE - _less(left, right),
    "Less": _less,
    "LessOrEqual": lambda left, right: ONE - _less(right, left),
    "Max": lambda *values: reduce(larger, values),
    "Min": lambda *values: reduce(smaller, values),
    "Mod": _remainder,
    "Mul": operator.mul,
    "Neg": lambda value: value * -1,
    "Not": lambda value: ONE - value,
    "Or": larger,
    "Sub": operator.sub,
    "Where": _choose,
    "Xor": lambda left, right: ONE - _equal(left, right),
}


def arithmetic(node: Node) -> Tensor:
    operands = [node.raw(index) for index in node.given()]
    result = broadcast(*operands)
    # Only integers have items, and all operands but Where's condition are of one type.
    typed = operands[1:] if node.operator == "Where" else operands
    if small_shape(result.shape) is not None and any(each.items is not None for each in typed):
        items = [known for each in operands if (known := items_of(each)) is not None]
        if len(items) == len(operands):
            return _compute(ON_SIZES[node.operator], items)
    if any(each.counts_rows for each in operands):
        raise NodeUnproved(USES_ROW_COUNT)
    if node.operator == "Add":
        return _add_indices(result, *operands)
    if all(each.row_step == 0 for each in operands):
        is_floored_mod = node.operator == "Mod" and not node.attribute("fmod", 0)
        return _bound_remainder(result, operands[1]) if is_floored_mod else result
    if node.operator == "Mul":
        return _scale_row_indices(result, *operands)
    # Exporters do this only to take the result's shape. Any use of its elements is refused.
    return replace(result, row_step=None)


def _compute(function: Callable[..., Size], items: list[Items]) -> Tensor:
    each_element = np.frompyfunc(lambda *sizes: _within_int32(function(*sizes)), len(items), 1)
    return from_array(each_element(*items))


def _add_indices(result: Tensor, left: Tensor, right: Tensor) -> Tensor:
    if left.row_step is None or right.row_step is None:
        return replace(result, row_step=None)
    bounds = None
    if left.bounds and right.bounds:
        low, high = (_within_int32(left.bounds[end] + right.bounds[end]) for end in (0, 1))
        bounds = low, high
    return replace(result, row_step=left.row_step + right.row_step, bounds=bounds)


def _bound_remainder(result: Tensor, divisor: Tensor) -> Tensor:
    if divisor.bounds and divisor.bounds[0].least > 0:
        return replace(result, bounds=(ZERO, divisor.bounds[1] - 1))
    return result


def _scale_row_indices(result: Tensor, left: Tensor, right: Tensor) -> Tensor:
    for indices, factor in ((left, right), (right, left)):
        is_bare = indices.row_step == 1 and indices.bounds == (ZERO, ZERO)
        if is_bare and factor.items is not None and factor.is_single:
            return replace(result, row_step=factor.items.flat[0], bounds=indices.bounds)
    return replace(result, row_step=None)


def cast(node: Node) -> Tensor:
    x, element = node.raw(0), node.attribute("to")
    if x.items is not None and element == TensorProto.INT32:
        return _compute(lambda value: value, [x.items])
    if x.items is not None and element == TensorProto.BOOL:
        return _compute(lambda value: ONE - _equal(value, ZERO), [x.items])
    if element == TensorProto.INT64:
        return replace(x, floats=None)
    return broadcast(as_plain(x))


RULES = (
    Rule(" ".join(ON_SIZES), arithmetic, "fmod"),
    Rule("Cast", cast, "round_mode saturate to"),
)
