"""From an upright image to a model's input."""

import numpy as np
from PIL import Image

from inference.schema.element_types import Array
from inference.schema.signature import Port
from inference.tasks.image.settings import ImageSettings, InputSettings

WIDEST_FILTER = 3  # Lanczos reaches this many pixels each way.


def mode_of(settings: InputSettings) -> str:
    return "L" if settings["channels"] == "grey" else "RGB"


def fill(planes: Array, image: Image.Image, settings: InputSettings) -> None:
    """`planes` is the image's row of the input, with its channels first and of the same size."""
    bands = image.split()
    ordered = bands[::-1] if settings["channels"] == "bgr" else bands
    for plane, band in zip(planes, ordered, strict=True):
        plane[...] = np.asarray(band)
    mean, std = (np.reshape(each, (-1, 1, 1)) for each in (settings["mean"], settings["std"]))
    planes *= (settings["rescale"] / std).astype(np.float32)
    planes -= (mean / std).astype(np.float32)


def as_input(batch: Array, port: Port, settings: InputSettings) -> Array:
    """Gives filled rows the order of axes and the type that the model takes."""
    batch = batch.transpose(0, 2, 3, 1) if settings["channels_last"] else batch
    return np.ascontiguousarray(batch, port.element.dtype)


def resize_and_crop(image: Image.Image, settings: ImageSettings) -> Image.Image:
    resample = Image.Resampling[settings["resample"].upper()]
    columns, rows = settings["crop_width"], settings["crop_height"]
    if "shortest_edge" not in settings:
        width, height = settings["width"], settings["height"]
        x, y = (width - columns) // 2, (height - rows) // 2
        return image.resize((width, height), resample).crop((x, y, x + columns, y + rows))
    # The crop drops much of a photo, and nearly all of a strip, so only what it keeps is computed.
    width, height = (int(settings["shortest_edge"] * side / min(image.size)) for side in image.size)
    left, right = _middle(columns, width, image.width)
    top, bottom = _middle(rows, height, image.height)
    reach = WIDEST_FILTER * max(image.height / height, 1) + 1
    first, end = max(int(top - reach), 0), min(int(bottom + reach), image.height)
    # Across and then down, as Pillow resizes a whole photo. For a part, it may take the other
    # order, which rounds differently.
    band = image.crop((0, first, image.width, end)) if first else image
    band = band.resize((columns, band.height), resample, (left, 0, right, band.height))
    return band.resize((columns, rows), resample, (0, top - first, columns, bottom - first))


def _middle(kept: int, resized: int, original: int) -> tuple[float, float]:
    """Returns where the crop starts and ends along one side, in the original's pixels."""
    start = (resized - kept) // 2
    return start * original / resized, (start + kept) * original / resized
