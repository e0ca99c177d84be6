"""A request of images that is answered with the objects in each."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from inference.codecs.exchange import Runs
from inference.errors import BadRequest, blaming
from inference.schema.element_types import Array
from inference.system import memory
from inference.tasks.detection import fitting
from inference.tasks.detection.layouts import LAYOUTS, Candidates
from inference.tasks.detection.settings import (
    CHOOSING,
    EDGES,
    MASK,
    SIDES,
    DetectionSettings,
    check_labels,
)
from inference.tasks.detection.suppression import select
from inference.tasks.image import pixels
from inference.tasks.image.exchange import ImageExchange, label_of
from inference.tasks.image.settings import BOXES, CHANNEL_COUNTS
from inference.tasks.task import Preview
from inference.wording import quote

CORNERS = ("xmin", "ymin", "xmax", "ymax")
# An object's place is where the model gave it.
OBJECT = np.dtype([("box", "f8", 4), ("score", "f8"), ("index", "i8"), ("place", "i8")])
MOST_SPARE = 16
FLOATS_BYTES, MASK_BYTES, RESIZING_BYTES = 12, 8, 48  # for each of the input's pixels
BYTES_TO_WRITE = 1024  # for one object


class Detections(ImageExchange[DetectionSettings]):
    """Its options are those in CHOOSING. Its outputs are each image's objects, best first."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._layout = LAYOUTS[self._settings["layout"]]
        chosen: dict[str, Any] = {**self._settings, **self.options}
        self.threshold, self._iou, self._most = (chosen[name] for name in CHOOSING)

    def memory(self) -> int:
        a_pixel = FLOATS_BYTES + (MASK_BYTES if MASK in self.target.signature.inputs else 0)
        found = len(self.files) * int(self._most) * OBJECT.itemsize
        return sum(map(len, self.files)) + a_pixel * self._largest_area() + found

    def _largest_area(self) -> int:
        settings: Mapping[str, Any] = self._settings
        return math.prod(settings.get(side, 1) for side in (*EDGES, *SIDES))

    def memory_to_encode(self, outputs: Sequence[Any]) -> int:
        return BYTES_TO_WRITE * sum(map(len, outputs))

    def run(self, runs: Runs) -> list[Any]:
        memory.hold(self.memory())
        self._check_headers()
        return [self._detect(runs, at) for at in range(len(self.files))]

    def _detect(self, runs: Runs, at: int) -> Array:
        """Each image has a run of its own, since padding to another's size changes its scores."""
        layout = self._layout
        fit, tensors = self._prepare(at)
        outputs = runs.run(
            tensors, [self._settings["output"], *([BOXES] if layout.is_detr else [])]
        )
        with blaming(f"image {at}"), np.errstate(all="ignore"):
            found = self._candidates(outputs)
            kept = select(found, self.threshold, self._iou, self._most + MOST_SPARE)
            boxes, classes = found.boxes[kept], found.classes[kept]
            self._check_kept(boxes, found.scores[kept], classes)
        objects = np.empty(len(kept), OBJECT)
        objects["box"] = fit.from_shares(boxes) if layout.is_detr else fit.from_input(boxes)
        objects["score"], objects["index"], objects["place"] = found.scores[kept], classes, kept
        return objects

    def _prepare(self, at: int) -> tuple[fitting.Fit, dict[str, Array]]:
        settings, ports = self._settings, self.target.signature.inputs
        with self._decoded(at, RESIZING_BYTES * self._largest_area()) as image:
            fit = fitting.plan(image.size, settings)
            size = fit.padded[::-1]
            batch = np.empty((1, CHANNEL_COUNTS[settings["channels"]], *size), np.float32)
            pixels.fill(batch[0], fitting.apply(image, fit, settings["resample"]), settings)
        tensors = {settings["input"]: pixels.as_input(batch, ports[settings["input"]], settings)}
        if mask := ports.get(MASK):
            # Some exports fix the mask's size, and the model then scales it to the image's.
            pairs = zip(mask.sizes or (), (1, *size), strict=True)
            shape = [own if own > 0 else needed for own, needed in pairs]
            tensors[MASK] = np.ones(shape, mask.element.dtype)
        return fit, tensors

    def _candidates(self, outputs: Sequence[Array]) -> Candidates:
        layout, (first, *boxes) = self._layout, outputs
        has_boxes = all(each.shape == (*first.shape[:2], 4) for each in boxes)
        if not (layout.fits(first.shape) and len(first) == 1 and has_boxes):
            raise BadRequest(
                f"output {quote(self._settings['output'])} has the shape {list(first.shape)}, and "
                f"not {layout.shape}; check `layout` in the version's detection settings"
            )
        check_labels(len(self._labels), layout.count_classes(first.shape))
        found = layout.read(*(each[0].astype(np.float32, copy=False) for each in outputs))
        if np.isnan(found.scores).any():
            raise BadRequest("its scores have NaN, and cannot be ranked")
        return found

    def _check_kept(self, boxes: Array, scores: Array, classes: Array) -> None:
        """A layout that is not the model's shows in these."""
        is_class = (classes % 1 == 0) & (classes >= 0) & (classes < (len(self._labels) or 2**31))
        for what, is_right in (
            ("a box that is not finite", np.isfinite(boxes)),
            ("a score over 1", scores <= 1.001),
            ("a class that has no label", is_class),
        ):
            if not is_right.all():
                raise BadRequest(f"the model gave {what}; check the version's detection settings")

    @cached_property
    def _labels(self) -> Sequence[str]:
        return self._settings["names"] or self.target.labels(self._settings["output"])

    def objects(self, found: Array, spare: int = 0) -> list[dict[str, Any]]:
        """Describes one of the outputs, in the order that the model's own library has."""
        labels, found = self._labels, found[: self._most + spare]
        found = found if self._layout.is_ranked else np.sort(found, order="place")
        return [
            {
                "label": labels[index] if labels else None,
                "index": index,
                "score": score,
                "box": dict(zip(CORNERS, box.round(2).tolist(), strict=True)),
            }
            for box, score, index, _ in found.tolist()
        ]

    def answer(self, outputs: Sequence[Any], spare: int = 0) -> object:
        return self._as_sent(
            [list(map(_in_whole_pixels, self.objects(each, spare))) for each in outputs]
        )

    def preview(self, outputs: Sequence[Any]) -> Preview:
        return self._with_picture(Preview(boxes=self.objects(outputs[0][: self._most])))


def _in_whole_pixels(found: dict[str, Any]) -> dict[str, object]:
    """Hugging Face's reply drops the fractions."""
    box = {name: int(value) for name, value in found["box"].items()}
    return {"score": found["score"], "label": label_of(found), "box": box}
