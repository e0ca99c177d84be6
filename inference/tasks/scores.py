"""From a head's logits to scores."""

import numpy as np

from inference.schema.element_types import Array

ACTIVATIONS = ("softmax", "sigmoid", "none")


@np.errstate(all="ignore")
def activate(logits: Array, activation: str) -> Array:
    """The classes are along the last axis."""
    if activation == "softmax":
        powers = np.exp(logits - logits.max(-1, keepdims=True))
        return np.asarray(powers / powers.sum(-1, keepdims=True))
    return 1 / (1 + np.exp(-logits)) if activation == "sigmoid" else logits
