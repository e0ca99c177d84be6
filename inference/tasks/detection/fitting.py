"""Fits a whole image to a detector's input, and takes boxes back to the image's own pixels."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from inference.schema.element_types import Array
from inference.tasks.detection.settings import OPENCV, DetectionSettings

type Size = tuple[int, int]  # a width and a height

PADDING_GREY = 114
WEIGHT_BITS = 11  # OpenCV interpolates with whole numbers.


@dataclass(frozen=True)
class Fit:
    """Where an image lies in the model's input."""

    original: Size
    resized: Size
    padded: Size  # the whole input

    @property
    def corner(self) -> Size:
        (width, height), (columns, rows) = self.resized, self.padded
        return (columns - width) // 2, (rows - height) // 2

    def from_shares(self, boxes: Array) -> Array:
        return np.asarray(boxes * (self.original * 2))

    def from_input(self, boxes: Array) -> Array:
        """A box that reaches into the padding is cut at the image's edge."""
        return self.from_shares(((boxes - self.corner * 2) / (self.resized * 2)).clip(0, 1))


def plan(original: Size, settings: DetectionSettings) -> Fit:
    (width, height), step = original, settings["size_multiple"]
    if "shortest_edge" in settings:
        columns, rows = _within_edges(original, settings["shortest_edge"], settings["longest_edge"])
        size = max(columns - columns % step, step), max(rows - rows % step, step)
    else:
        size = settings["width"], settings["height"]
    if not settings["letterbox"]:
        return Fit(original, size, size)
    gain = min(size[0] / width, size[1] / height)
    columns, rows = (max(round(side * gain), 1) for side in original)
    if step > 1:  # Whole steps of the padding are left out.
        size = columns + (size[0] - columns) % step, rows + (size[1] - rows) % step
    return Fit(original, (columns, rows), size)


def _within_edges(original: Size, shortest: int, longest: int) -> Size:
    """Rounds just as transformers does, since a pixel more or less changes every score."""
    short, long = sorted(original)
    exact = longest * short / long if long / short * shortest > longest else shortest
    if round(exact) == short:
        return original
    short, long = round(exact), int(exact * long / short)
    return (short, long) if original[0] < original[1] else (long, short)


def apply(image: Image.Image, fit: Fit, resample: str) -> Image.Image:
    if image.size != fit.resized and resample == OPENCV:
        image = _resize_as_opencv(image, fit.resized)
    elif image.size != fit.resized:
        image = image.resize(fit.resized, Image.Resampling[resample.upper()])
    if fit.padded == fit.resized:
        return image
    padded = Image.new(image.mode, fit.padded, (PADDING_GREY,) * len(image.mode))
    padded.paste(image, fit.corner)
    return padded


def _resize_as_opencv(image: Image.Image, size: Size) -> Image.Image:
    """Gives the values of OpenCV's INTER_LINEAR, on which YOLO models are trained.

    It blends only the four nearest pixels. Pillow's resizing would also smooth a large photo.
    """
    depth = len(image.mode)
    values = np.asarray(image).reshape(image.height, -1)
    columns, across = _neighbours(image.width, size[0])
    rows, down = _neighbours(image.height, size[1])
    # Each channel counts as a column, as numpy is slow over an axis of three.
    columns = (columns[..., None] * depth + np.arange(depth)).reshape(2, -1)
    across = across.repeat(depth, axis=1)
    total = np.full((size[1], size[0] * depth), 2, np.int32)
    for places, weights in zip(rows, down, strict=True):
        near = values[places]
        line = near.take(columns[0], axis=1) * across[0]
        line += near.take(columns[1], axis=1) * across[1]
        line >>= 4
        line *= weights[:, None]
        line >>= 16
        total += line
    total >>= 2
    return Image.frombytes(image.mode, size, total.astype(np.uint8).tobytes())


def _neighbours(before: int, after: int) -> tuple[Array, Array]:
    """Returns the two old places that each new one lies between, and their weights."""
    exact = ((np.arange(after) + 0.5) * (before / after) - 0.5).astype(np.float32)
    first = np.floor(exact)
    weights = np.rint(np.stack([1 - (exact - first), exact - first]) * 2**WEIGHT_BITS)
    places = np.stack([first, first + 1]).clip(0, before - 1)
    return places.astype(np.intp), weights.astype(np.int32)
