"""Joins requests along their first axis, and splits the answers again."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from inference.engine.signature import Signature


def rows_and_kind(tensors: Mapping[str, Any], signature: Signature) -> tuple[int, Hashable]:
    """A request's rows, and what another must share to be merged with it (None: never merge)."""
    rows = {len(value) for value in tensors.values() if getattr(value, "ndim", 0)}
    if tensors.keys() != signature.required_inputs or len(rows) != 1 or 0 in rows:
        return 0, None
    return rows.pop(), tuple(tensors[name].shape[1:] for name in signature.required_inputs)


def scales_by_the_batch(operator: str) -> bool:
    return operator.startswith("DynamicQuantize")


def join(requests: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {name: np.concatenate([each[name] for each in requests]) for name in requests[0]}


def split(outputs: Sequence[Any], rows: Sequence[int]) -> list[list[Any]] | None:
    """Each request's outputs, or None if some output does not have one entry a row."""
    if any(not getattr(output, "ndim", 1) or len(output) != sum(rows) for output in outputs):
        return None
    bounds = pairwise(accumulate(rows, initial=0))
    return [[output[start:end] for output in outputs] for start, end in bounds]
