"""Triton's classification extension: an output's largest values, as `value:index[:label]`."""

import math
from collections.abc import Sequence

import numpy as np

from inference.errors import BadRequest
from inference.schema.element_types import BY_DTYPE, Array


def top_classes(scores: Array, count: int, by_row: bool, labels: Sequence[str]) -> Array:
    by_row = by_row and scores.ndim > 1
    rows = scores.reshape(
        (len(scores), math.prod(scores.shape[1:])) if by_row else (1, scores.size)
    )
    if BY_DTYPE[scores.dtype].kind == "float":
        rows, style = rows.astype(np.float64), ".6f"
        if (has_nan := np.isnan(rows).any(axis=1)).any():
            raise BadRequest(f"row {has_nan.argmax()} has NaN, so its classes cannot be ranked")
        descending = -rows
    else:
        descending, style = ~rows, "d"  # Unlike negation, this cannot overflow.
    order = np.argsort(descending, axis=1, kind="stable")[:, :count]
    values = np.take_along_axis(rows, order, axis=1)
    texts = [
        f"{value:{style}}:{index}" + (f":{labels[index]}" if index < len(labels) else "")
        for value, index in zip(values.ravel().tolist(), order.ravel().tolist(), strict=True)
    ]
    return np.array(texts, object).reshape(order.shape if by_row else order.size)
