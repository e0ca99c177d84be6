"""From a vector for each token to one for the whole text, by sentence-transformers' names."""

from collections.abc import Callable

import numpy as np

from inference.schema.element_types import Array


def _weighted_mean(tokens: Array, skipped: int) -> Array:
    return np.asarray(np.average(tokens[skipped:], 0, np.arange(skipped, len(tokens)) + 1))


# Each takes a text's vectors, and how many at the start are a prompt's that is to be left out.
POOLINGS: dict[str, Callable[[Array, int], Array]] = {
    "mean": lambda tokens, skipped: tokens[skipped:].sum(0) / (len(tokens) - skipped),
    "cls": lambda tokens, skipped: tokens[skipped],
    "max": lambda tokens, skipped: tokens[skipped:].max(0),
    "mean_sqrt_len_tokens": lambda tokens, skipped: (
        tokens[skipped:].sum(0) / (len(tokens) - skipped) ** 0.5
    ),
    "weightedmean": _weighted_mean,
    "lasttoken": lambda tokens, skipped: tokens[-1],
}


def normalize(rows: Array) -> Array:
    # In float32, the squares of large values would overflow, and the row would become zeros.
    lengths = np.linalg.norm(rows.astype(np.float64), axis=1, keepdims=True)
    return np.asarray(rows / np.maximum(lengths, 1e-12), rows.dtype)
