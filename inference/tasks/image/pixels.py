"""From an upright image to a model's input."""

import numpy as np
from PIL import Image

from inference.schema.element_types import Array
from inference.schema.signature import Port
from inference.tasks.image.settings import ImageSettings, InputSettings

WIDEST_FILTER = 3  # Lanczos reaches this many pixels each way.
# These are ratios of an image's sides.
ACROSS_FIRST = 1.8  # Pillow may resize a taller one down first, which rounds differently.
LONGEST_STRIP = 32  # All of a longer one could take gigabytes, so only its middle is resized.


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
    """Gives just the values of resizing all of it. One level, here and there, moves the scores."""
    resample = Image.Resampling[settings["resample"].upper()]
    columns, rows = settings["crop_width"], settings["crop_height"]
    if edge := settings.get("shortest_edge"):
        width, height = (int(edge * side / min(image.size)) for side in image.size)
    else:
        width, height = settings["width"], settings["height"]
    x, y = (width - columns) // 2, (height - rows) // 2
    crop = x, y, x + columns, y + rows
    if edge and max(width, height) > LONGEST_STRIP * edge:
        left, top, right, bottom = np.multiply(crop, image.size * 2) / ((width, height) * 2)
        return image.resize((columns, rows), resample, (left, top, right, bottom))
    if edge and image.height < ACROSS_FIRST * image.width:
        return _resize_what_is_kept(image, (width, height), crop, resample)
    return image.resize((width, height), resample).crop(crop)


def _resize_what_is_kept(
    image: Image.Image,
    size: tuple[int, int],
    crop: tuple[int, int, int, int],
    resample: Image.Resampling,
) -> Image.Image:
    """Resizes only the rows that the crop needs across, and then only its columns down.

    Pillow's `box` would skip more, but its weights then differ in their last digits.
    """
    (width, height), (left, top, right, bottom) = size, crop
    scale = image.height / height
    reach = WIDEST_FILTER * max(scale, 1) + 1
    first, end = max(int(top * scale - reach), 0), min(int(bottom * scale + reach), image.height)
    band = image.crop((0, first, image.width, end)) if first else image
    band = band.resize((width, band.height), resample)
    # The rows that were left out come back as black, which no kept pixel reaches.
    band = band.crop((left, -first, right, image.height - first))
    return band.resize((band.width, height), resample).crop((0, top, band.width, bottom))
