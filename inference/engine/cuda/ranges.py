"""Refuses, on the host, the indices that a GPU would use without checking them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from inference.errors import unexpected
from inference.wording import quote


def check_ranges(tensors: Mapping[str, Any], input_ranges: Mapping[str, Sequence[int]]) -> None:
    """Raises BadRequest if an input has a value outside its inclusive range."""
    for name, (low, high) in input_ranges.items():
        values = tensors.get(name)
        if values is None or not values.size:
            continue
        # On a small array, `argmin` costs a fraction of what `min` does.
        if values.item(values.argmin()) < low or values.item(values.argmax()) > high:
            first = np.argwhere((values < low) | (values > high))[0]
            axes = "".join(f"[{at}]" for at in first)
            raise unexpected(
                f"input {quote(name)}, at {axes}" if axes else f"input {quote(name)}",
                f"an integer from {low} to {high}",
                str(values[tuple(first)]),
            )
