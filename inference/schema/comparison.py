"""How far two answers to the same request differ."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from inference.schema.element_types import BY_DTYPE, Array


class Difference(NamedTuple):
    largest: float = 0  # between two floats; infinite if the shapes differ
    cosine: float = 1  # of the worst row of floats; for other values, the share that are equal
    rows: int = 0  # that have a label
    agreeing: int = 0  # the rows in which every label is the same
    discrete_values_agree: bool = True

    def is_within(self, tolerance: float) -> bool:
        return self.largest <= tolerance and self.discrete_values_agree


def labels_of(output: Any) -> Array | None:
    """Returns each row's class, which is a discrete output's value or the highest score's place."""
    if isinstance(output, list) and output and all(isinstance(row, dict) and row for row in output):
        return np.array([_top_key(row) for row in output], object)
    if not isinstance(output, np.ndarray) or not output.size:
        return None
    if not _is_float(output):
        return np.atleast_1d(output)
    if output.ndim < 2 or output.shape[-1] < 2:
        return None
    scores = output.astype(np.float64)
    return np.where(np.isnan(scores).any(-1), -1, scores.argmax(-1))


def compare(expected: Iterable[Any], got: Iterable[Any]) -> Difference:
    """Compares two lists of outputs, which are in the same order."""
    pairs = list(zip(expected, got, strict=True))
    parts = [_compare_arrays(*arrays) for pair in pairs for arrays in _aligned(*pair)]
    agreed = [same for pair in pairs if (same := _rows_that_agree(*pair)) is not None]
    if len(set(map(len, agreed))) > 1:  # The outputs do not share their rows, so they count as one.
        agreed = [np.array([same.all()]) for same in agreed]
    rows = np.all(agreed, axis=0) if agreed else np.zeros(0)
    return Difference(
        max((part.largest for part in parts), default=0),
        min((part.cosine for part in parts), default=1),
        len(rows),
        int(rows.sum()),
        all(part.discrete_values_agree for part in parts),
    )


def _top_key(scores: dict[Any, float]) -> Any:
    return None if any(map(math.isnan, scores.values())) else max(scores, key=scores.__getitem__)


def _is_float(array: Array) -> bool:
    return BY_DTYPE[array.dtype].kind == "float"


def _rows_that_agree(expected: Any, got: Any) -> Array | None:
    wanted, found = labels_of(expected), labels_of(got)
    if wanted is None:
        return None
    if found is None or found.shape != wanted.shape:
        return np.zeros(len(wanted), bool)
    return np.asarray(
        (wanted.astype(object) == found.astype(object)).reshape(len(wanted), -1).all(1)
    )


def _aligned(expected: Any, got: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(expected, list) and isinstance(got, list) and len(expected) == len(got):
        for pair in zip(expected, got, strict=True):
            yield from _aligned(*pair)
    elif isinstance(expected, dict) and isinstance(got, dict) and expected.keys() == got.keys():
        yield np.array([*expected.values()], float), np.array([got[key] for key in expected], float)
    elif expected is not None or got is not None:
        yield expected, got


def _compare_arrays(expected: Any, got: Any) -> Difference:
    if not (isinstance(expected, np.ndarray) and isinstance(got, np.ndarray)):
        return Difference(np.inf, 0)
    if not expected.size and not got.size:
        return Difference()
    if expected.shape != got.shape or _is_float(expected) != _is_float(got):
        return Difference(np.inf, 0)
    if not _is_float(expected):
        share = float(np.mean(expected.astype(object) == got.astype(object)))
        return Difference(0, share, discrete_values_agree=share == 1)
    rows = len(expected) if expected.ndim > 1 and expected[0].size > 1 else 1
    left, right = (each.astype(np.float64).reshape(rows, -1) for each in (expected, got))
    alike = (left == right) | (np.isnan(left) & np.isnan(right))
    with np.errstate(all="ignore"):
        gaps = np.abs(left - right)[~alike]
        left, right = (np.where(alike & ~np.isfinite(each), 0, each) for each in (left, right))
        lengths = (left**2).sum(1), (right**2).sum(1)
        # A single number has no direction, so its ratio to the original stands in.
        scale = np.sqrt(lengths[0] * lengths[1]) if left.shape[1] > 1 else np.maximum(*lengths)
        cosines = np.nan_to_num((left * right).sum(1) / scale)
    largest = np.where(np.isnan(gaps), np.inf, gaps).max(initial=0)
    return Difference(float(largest), float(np.where(alike.all(1), 1, cosines).min()))
