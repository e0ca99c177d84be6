"""Joins requests along their first axis, and splits the answers again."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from inference.schema.signature import Signature, Tensors


def rows_and_kind(tensors: Tensors, signature: Signature) -> tuple[int, Hashable]:
    """Returns a request's rows, and what another must share to be merged with it, if any may."""
    if tensors.keys() != signature.required_inputs:
        return 0, None
    shapes: dict[str, tuple[int, ...]] = {
        name: getattr(tensors[name], "shape", ()) for name in signature.required_inputs
    }
    if any(not shape or 0 in shape for shape in shapes.values()):
        return 0, None
    rows = {shape[0] for shape in shapes.values()}
    if len(rows) != 1 or not _named_axes_agree(shapes, signature):
        return 0, None
    return rows.pop(), tuple(shape[1:] for shape in shapes.values())


def _named_axes_agree(shapes: Mapping[str, tuple[int, ...]], signature: Signature) -> bool:
    sizes: dict[str, tuple[int, ...]] = {}
    for axis_name, name, axis in signature.shared_axes:
        if name in shapes:
            size = shapes[name][axis : axis + 1]
            if sizes.setdefault(axis_name, size) != size:
                return False
    return True


def join(requests: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {name: np.concatenate([each[name] for each in requests]) for name in requests[0]}


def split(outputs: Sequence[Any], rows: Sequence[int]) -> list[list[Any]] | None:
    """Returns each request's outputs, or None if some output does not have one entry a row."""
    if any(not getattr(output, "ndim", 1) or len(output) != sum(rows) for output in outputs):
        return None
    bounds = pairwise(accumulate(rows, initial=0))
    return [[output[start:end] for output in outputs] for start, end in bounds]
