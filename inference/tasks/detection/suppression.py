"""Chooses among a detector's candidates."""

import numpy as np

from inference.schema.element_types import Array
from inference.tasks.detection.layouts import Candidates

MOST_COMPARED = 30_000  # This bounds the time that a threshold of 0 takes.


def select(found: Candidates, threshold: float, iou: float, most: int) -> Array:
    """Returns the places of those that are kept, best first.

    One is dropped if it overlaps a better one of its class by more than `iou`, which is the share
    of their union that they have in common.
    """
    likely = np.flatnonzero(found.scores > threshold)
    ranked = likely[np.argsort(-found.scores[likely], kind="stable")][:MOST_COMPARED]
    if iou >= 1:
        return ranked[:most]
    boxes, classes = found.boxes[ranked], found.classes[ranked]
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    is_left = np.ones(len(ranked), bool)
    kept: list[int] = []
    while len(kept) < most and is_left.any():
        kept.append(best := int(is_left.argmax()))
        is_left[best] = False
        rivals = np.flatnonzero(is_left & (classes == classes[best]))
        starts = np.maximum(boxes[rivals, :2], boxes[best, :2])
        ends = np.minimum(boxes[rivals, 2:], boxes[best, 2:])
        shared = (ends - starts).clip(0).prod(axis=1)
        is_left[rivals] = shared <= iou * (areas[rivals] + areas[best] - shared).clip(0)
    return ranked[kept]
