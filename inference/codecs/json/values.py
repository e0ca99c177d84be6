"""The plain decoder: parsed JSON to an array. It owns the rules for values, and their messages."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from operator import iadd
from types import NoneType
from typing import Any, Self

import numpy as np

from inference.codecs.json.casts import OutOfRange, cast_floats
from inference.codecs.json.plain import LARGEST_EXACT_FLOAT, Rounded, Token
from inference.errors import BadRequest, unexpected
from inference.schema.element_types import Array, ElementType
from inference.wording import describe, is_unicode

HIGHEST_RANK = 32
NON_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf, None: math.nan}


class Misfit(Exception):
    """One value cannot be held. The argument says what was expected."""


class Within(str):
    """Names an array, of which only the items from `origin` on are being converted."""

    origin: tuple[int, ...]

    def __new__(cls, where: str, origin: tuple[int, ...]) -> Self:
        within = super().__new__(cls, where)
        within.origin = origin
        return within


def to_array(
    value: Any, element: ElementType, where: str, on_decimals: Callable[[], None] | None = None
) -> Array:
    """Returns the array that nested lists spell, in their own shape.

    `on_decimals` is called before any float is taken for an integer.
    """
    shape, leaves = _flatten(value, where)

    def each(convert: Callable[[Any, ElementType], Any]) -> list[Any]:
        converted: list[Any] = []
        try:
            for leaf in leaves:
                converted.append(convert(leaf, element))
        except Misfit as misfit:
            raise _refusal(where, shape, leaves, len(converted), str(misfit)) from None
        return converted

    if element.kind == "string":
        try:
            "".join(leaves).encode()
        except TypeError, UnicodeEncodeError:
            each(_string)
        return np.fromiter(leaves, object, len(leaves)).reshape(shape)
    types = set(map(type, leaves))
    if element.kind == "float":
        floats = _plain_floats(leaves) if types <= {float, int, bool, NoneType, Token} else None
        if floats is None:
            floats = np.array(each(_float), np.float64)
        try:
            return cast_floats(floats, element).reshape(shape)
        except OutOfRange as error:
            raise _refusal(where, shape, leaves, error.index, float_range(element)) from None
    if on_decimals and float in types:
        on_decimals()
    plain = types <= {bool} or (
        types <= {int, bool} and element.lowest <= min(leaves) and max(leaves) <= element.highest
    )
    whole = np.array(
        leaves if plain else each(_integer), np.int8 if element.is_low_precision else element.dtype
    )
    return whole.astype(element.dtype, copy=False).reshape(shape)


def _flatten(value: Any, where: str) -> tuple[list[int], list[Any]]:
    shape: list[int] = []
    level = [value]
    while level and type(level[0]) is list:
        size = len(level[0])
        if len(level) > 1 and (set(map(type, level)) != {list} or set(map(len, level)) != {size}):
            index, row = next(
                (index, row)
                for index, row in enumerate(level)
                if type(row) is not list or len(row) != size
            )
            got = f"one of {len(row)}" if type(row) is list else describe(row)
            place = f"{position(where, shape, index)}: the array is ragged"
            message = f"{place}; expected an array of {size} like the first"
            raise BadRequest(f"{message}, got {got}", message)
        shape.append(size)
        if len(shape) > HIGHEST_RANK:
            raise too_deep(where)
        level = reduce(iadd, level, []) if len(level) > 1 else level[0]
    return shape, level


def too_deep(where: str) -> BadRequest:
    return BadRequest(f"{where}: arrays may be nested at most {HIGHEST_RANK} deep")


def position(where: str, shape: Sequence[int], index: int) -> str:
    places = [int(at) for at in np.unravel_index(index, shape)] if shape else []
    if isinstance(where, Within):
        places = [*where.origin[:-1], where.origin[-1] + places[0], *places[1:]]
    axes = "".join(f"[{at}]" for at in places)
    return f"{where}, at {axes}" if axes else where


def _refusal(where: str, shape: list[int], leaves: list[Any], at: int, expected: str) -> BadRequest:
    leaf = leaves[at]
    got = "a number beyond 1.8e308" if type(leaf) is float and math.isinf(leaf) else describe(leaf)
    return unexpected(position(where, shape, at), expected, got)


def _plain_floats(numbers: list[Any]) -> Array | None:
    """Returns None unless each is finite, NaN, or null, which NumPy makes NaN."""
    with suppress(OverflowError):
        floats = np.array(numbers, np.float64)
        if not np.isinf(floats).any():
            return floats
    return None


def float_range(element: ElementType) -> str:
    return f"a number that {element.name} can hold ({element.lowest:g} to {element.highest:g})"


def _float(value: Any, element: ElementType) -> float:
    if isinstance(value, int | float):
        with suppress(OverflowError):
            if type(value) is Token or math.isfinite(value):
                return float(value)
        raise Misfit(float_range(element))
    if isinstance(value, str | None) and value in NON_FINITE:
        return NON_FINITE[value]
    raise Misfit(f"a number ({element.name})")


def _integer(value: Any, element: ElementType) -> int:
    if isinstance(value, float) and value.is_integer() and type(value) is not Rounded:
        if LARGEST_EXACT_FLOAT <= abs(value) <= element.highest:
            raise Misfit("an integer this large to be written with no point or exponent")
        value = int(value)
    if isinstance(value, int) and element.lowest <= value <= element.highest:
        return value
    if element.kind == "boolean":
        raise Misfit("true or false")
    raise Misfit(f"an integer from {element.lowest} to {element.highest} ({element.name})")


def _string(value: Any, element: ElementType) -> None:
    if type(value) is not str:
        raise Misfit("a string")
    if not is_unicode(value):
        raise Misfit("Unicode text, with no half of a surrogate pair")
