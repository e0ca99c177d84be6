"""Narrows 64-bit numbers to an element type. NumPy's own casts wrap and saturate silently."""

import math
from functools import cache

import ml_dtypes
import numpy as np

from inference.schema.element_types import Array, ElementType


class OutOfRange(Exception):
    def __init__(self, index: int) -> None:
        self.index = index


def cast_floats(values: Array, element: ElementType) -> Array:
    """Rounds flat float64 values to the nearest that the type has."""
    if not element.is_low_precision:
        try:
            return _cast_or_overflow(values, element)
        except FloatingPointError:
            pass
    with np.errstate(all="ignore"):
        cast = (_round_to_odd(values) if element.is_low_precision else values).astype(element.dtype)
        if element.lowest > 0:  # ml_dtypes rounds up all that lies above float8e8m0's lowest.
            cast[(values > 0) & (values < 1.5 * element.lowest)] = element.lowest
        back = cast.astype(np.float64)
        kept = np.where(
            np.isfinite(values),
            np.isfinite(back) & (np.abs(values) < _overflows_at(element)),
            (back == values) | (np.isnan(back) & np.isnan(values)),
        )
    if not kept.all():
        raise OutOfRange(int(kept.argmin()))
    return cast


def cast_integers(values: Array, element: ElementType) -> Array:
    if values.dtype == element.dtype:
        return values
    if values.size and (values.min() < element.lowest or values.max() > element.highest):
        raise OutOfRange(int(((values < element.lowest) | (values > element.highest)).argmax()))
    return values.astype(element.dtype)


@np.errstate(over="raise")
def _cast_or_overflow(values: Array, element: ElementType) -> Array:
    return values.astype(element.dtype, copy=False)


def _round_to_odd(values: Array) -> Array:
    """Rounds to float32, such that rounding again to fewer bits equals rounding just once.

    ml_dtypes goes through float32, and would take 1 + 2**-8 + 2**-30 down to 1 in bfloat16.
    """
    near = values.astype(np.float32)
    inexact = np.isfinite(near) & (near != values)
    bits = near.view(np.uint32)
    bits -= inexact & (np.abs(near) > np.abs(values))
    bits |= inexact
    return near


@cache
def _overflows_at(element: ElementType) -> float:
    """Returns half a step past the highest value."""
    exponent = math.frexp(element.highest)[1] - 1
    return float(element.highest + 2.0 ** (exponent - ml_dtypes.finfo(element.dtype).nmant - 1))
