"""How each family of detectors writes its findings in its outputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from inference.schema.element_types import Array
from inference.schema.signature import Signature
from inference.tasks.heads import EMBEDDING_NAME
from inference.tasks.scores import activate


class Candidates(NamedTuple):
    """All that a model proposes for one image, however unlikely."""

    boxes: Array  # a row of left, top, right and bottom for each
    scores: Array
    classes: Array


@dataclass(frozen=True)
class Layout:
    read: Callable[..., Candidates]  # is given one image's row of each output
    shape: str  # of its first output, for messages
    # Where in that shape the classes are, and how many other values share their axis.
    class_axis: int | None
    others: int
    threshold: float  # These defaults are those of the family's own library.
    iou: float = 1
    max_detections: int = 300
    is_detr: bool = False  # Its boxes are shares of the image, and not the input's pixels.
    is_ranked: bool = True  # Its library gives the best first, and not in the model's order.

    def count_classes(self, sizes: tuple[int, ...]) -> int | None:
        """Returns None if an output of that shape does not tell."""
        if self.class_axis is None or sizes[self.class_axis] < 0:
            return None
        return sizes[self.class_axis] - self.others

    def fits(self, sizes: tuple[int, ...]) -> bool:
        if len(sizes) != 3:
            return False
        if self.class_axis is None:
            return sizes[2] in (self.others, -1)
        return sizes[self.class_axis] < 0 or sizes[self.class_axis] > self.others


def may_be_detector(signature: Signature) -> bool:
    has_image = any(len(port.sizes or ()) == 4 for port in signature.inputs.values())
    ports = signature.outputs.values()
    others = (port for port in ports if port.is_floats and not EMBEDDING_NAME.search(port.name))
    return has_image and any(port.sizes is None or len(port.sizes) == 3 for port in others)


def _corners(centred: Array) -> Array:
    middle, half = centred[:, :2], centred[:, 2:4] / 2
    return np.hstack([middle - half, middle + half])


def _best_class(centred: Array, scores: Array) -> Candidates:
    return Candidates(_corners(centred), scores.max(axis=1), scores.argmax(axis=1))


def _detr(logits: Array, boxes: Array) -> Candidates:
    """The last class means that there is no object."""
    return _best_class(boxes, activate(logits, "softmax")[:, :-1])


def _detr_sigmoid(logits: Array, boxes: Array) -> Candidates:
    """A box is proposed once for each class."""
    count, classes = logits.shape
    scores = activate(logits, "sigmoid").ravel()
    return Candidates(_corners(boxes).repeat(classes, 0), scores, np.tile(range(classes), count))


def _yolo(columns: Array) -> Candidates:
    return _best_class(columns[:4].T, columns[4:].T)


def _yolov5(rows: Array) -> Candidates:
    """The fifth value is how likely the box is to hold any object."""
    return _best_class(rows, rows[:, 5:] * rows[:, 4:5])


def _end_to_end(rows: Array) -> Candidates:
    return Candidates(rows[:, :4], rows[:, 4], rows[:, 5])


LAYOUTS: Mapping[str, Layout] = {
    "detr": Layout(_detr, "[images, boxes, classes + 1]", 2, 1, 0.5, is_detr=True, is_ranked=False),
    "detr_sigmoid": Layout(_detr_sigmoid, "[images, boxes, classes]", 2, 0, 0.5, is_detr=True),
    "yolo": Layout(_yolo, "[images, 4 + classes, boxes]", 1, 4, 0.25, iou=0.7),
    "yolov5": Layout(_yolov5, "[images, boxes, 5 + classes]", 2, 5, 0.25, 0.45, 1000),
    "end_to_end": Layout(_end_to_end, "[images, boxes, 6]", None, 6, 0.25),
}
