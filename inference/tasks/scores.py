"""From a head's logits to scores, and to the best of those."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from inference.schema.element_types import Array

ACTIVATIONS = ("softmax", "sigmoid", "none")


def usual_activation(config: Mapping[str, Any], classes: int | None) -> str:
    """Chooses as transformers' pipelines do."""
    problem = config.get("problem_type")
    if problem == "regression":
        return "none"
    return "sigmoid" if problem == "multi_label_classification" or classes == 1 else "softmax"


@np.errstate(all="ignore")
def activate(logits: Array, activation: str) -> Array:
    """The classes are along the last axis."""
    if activation == "softmax":
        powers = np.exp(logits - logits.max(-1, keepdims=True))
        return np.asarray(powers / powers.sum(-1, keepdims=True))
    return 1 / (1 + np.exp(-logits)) if activation == "sigmoid" else logits


def best_of_rows(
    scores: Array, count: int | None, logits: Array | None = None
) -> list[list[tuple[int, float]]]:
    """Returns the places and the scores of each row's best. `logits` settle scores that tie."""
    best = np.argsort(-(scores if logits is None else logits), axis=1, kind="stable")[:, :count]
    kept = scores[np.arange(len(scores))[:, None], best]
    return [list(zip(*row, strict=True)) for row in zip(best.tolist(), kept.tolist(), strict=True)]
