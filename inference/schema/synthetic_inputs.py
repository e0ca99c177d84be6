"""Made-up inputs for a model, and comparison of its answers to them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from inference.schema.element_types import Array
from inference.schema.signature import Port, Signature

DYNAMIC_SIZES = (8, 64)  # A convolutional model may need the larger one.
LARGEST_PROBE = 50_000_000
# Matrix kernels sum in an order that depends on their inputs' shapes.
ROUNDING = 1e-4


def made_up_shapes(signature: Signature, rows: int, size: int) -> Iterator[tuple[Port, list[int]]]:
    """Yields the required inputs, with `rows` on a dynamic first axis and `size` on the others."""
    required = [port for port in signature.inputs.values() if port.required]
    first_axes = {port.shape[0] for port in required if port.shape} - {None}
    for port in required:
        shape = [
            axis if isinstance(axis, int) else rows if index == 0 or axis in first_axes else size
            for index, axis in enumerate((None,) if port.shape is None else port.shape)
        ]
        yield port, shape


def make_inputs(
    signature: Signature, rows: int = 1, size: int = DYNAMIC_SIZES[0], seed: int = 0
) -> dict[str, Any]:
    random = np.random.default_rng(seed)
    inputs: dict[str, Any] = {}
    for port, shape in made_up_shapes(signature, rows, size):
        if port.key:
            inputs[port.name] = {
                "a" if port.key.kind == "string" else 1: _values(port, [], random).item()
            }
        else:
            values = _values(port, shape, random)
            inputs[port.name] = [values] if port.container == "sequence" else values
    return inputs


def _values(port: Port, shape: list[int], random: np.random.Generator) -> Array:
    if math.prod(shape) > LARGEST_PROBE:
        raise MemoryError(f"{port.label} is too large to make up")
    if port.element.kind == "float":
        return np.asarray(random.uniform(0.125, 2, shape)).astype(port.element.dtype)
    # 0 and 1 are valid as token ids, segment ids, masks and categories alike.
    values = np.asarray(random.integers(0, 2, shape))
    if values.ndim > 1 and values.size:
        values[..., 0] = 1  # No row of a mask is all zeros.
    if port.element.kind == "string":
        return values.astype(str).astype(object)
    return values.astype(port.element.dtype)


def same(left: Any, right: Any, tolerance: float = 0) -> bool:
    """Says whether two outputs agree. For floats, `tolerance` is relative to the largest value."""
    if isinstance(left, dict):
        return left.keys() == right.keys() and same(
            np.array([*left.values()]), np.array([right[key] for key in left]), tolerance
        )
    if isinstance(left, list):
        return len(left) == len(right) and all(
            same(*pair, tolerance) for pair in zip(left, right, strict=True)
        )
    if left is None or right is None:
        return left is right
    if left.shape != right.shape:
        return False
    if left.dtype.kind not in "fV":
        return bool(np.array_equal(left, right))
    if tolerance and left.dtype.itemsize <= 2:
        tolerance = max(tolerance, 1e-2)
    left, right = left.astype(np.float64), right.astype(np.float64)
    scale = np.abs(left[np.isfinite(left)]).max(initial=0)
    return bool(np.allclose(left, right, rtol=0, atol=tolerance * scale, equal_nan=True))
