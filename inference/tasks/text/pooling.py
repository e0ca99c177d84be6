"""From a vector for each token to one for the whole text, by sentence-transformers' names."""

from collections.abc import Callable

import numpy as np

from inference.schema.element_types import Array

POOLINGS: dict[str, Callable[[Array], Array]] = {
    "mean": lambda tokens: tokens.sum(0) / len(tokens),
    "cls": lambda tokens: tokens[0],
    "max": lambda tokens: tokens.max(0),
    "mean_sqrt_len_tokens": lambda tokens: tokens.sum(0) / len(tokens) ** 0.5,
    "weightedmean": lambda tokens: np.average(tokens, 0, np.arange(1, len(tokens) + 1)),
    "lasttoken": lambda tokens: tokens[-1],
}


def normalize(rows: Array) -> Array:
    # In float32, the squares of large values would overflow, and the row would become zeros.
    lengths = np.linalg.norm(rows.astype(np.float64), axis=1, keepdims=True)
    return np.asarray(rows / np.maximum(lengths, 1e-12), rows.dtype)
