"""From an image's file to a model's input."""

import io
import re
import struct
import warnings
from contextlib import suppress
from itertools import islice

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from inference.errors import BadRequest, TooLarge
from inference.schema.element_types import Array
from inference.tasks.image.settings import ImageSettings

FORMATS = ("JPEG", "PNG", "WEBP")
DAMAGE = (OSError, SyntaxError, ValueError, EOFError, TypeError, struct.error)
OTHER_FORMATS = {
    "GIF": rb"GIF8",
    "BMP": rb"BM",
    "TIFF": rb"II\*\0|MM\0\*",
    "HEIC or AVIF": rb"\0\0\0.ftyp",
    "PDF": rb"%PDF",
}
# No JSON starts like any of these.
IMAGE_START = re.compile(b"|".join([rb"\xff\xd8|\x89PNG|RIFF", *OTHER_FORMATS.values()]), re.DOTALL)
# Each scan of a JPEG goes over all its pixels, however few bytes it has. Encoders write 1 to 20.
MOST_SCANS = 64
SCAN_START = re.compile(rb"\xff\xda\0(?:\x08\x01|\x0a\x02|\x0c\x03|\x0e\x04)")
# By EXIF's orientation. ImageOps.exif_transpose rewrites the other tags, and fails on odd ones.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
LONGEST_SIDE = 65_535  # as in JPEG. Resizing a longer strip would take gigabytes.
WIDEST_FILTER = 3  # Lanczos reaches this many pixels each way.

Image.MAX_IMAGE_PIXELS = None  # The limit is ours, and is checked before anything is decoded.
warnings.filterwarnings("ignore", module=r"PIL\.")  # They quote the caller's metadata.


def open_image(content: bytes, pixel_limit: int) -> Image.Image:
    """Reads only its header."""
    try:
        image = Image.open(io.BytesIO(content), formats=FORMATS)
    except UnidentifiedImageError:
        kinds = (name for name, start in OTHER_FORMATS.items() if re.match(start, content, re.S))
        found = next(kinds, "something else, or one that is damaged" if content else "no bytes")
        raise BadRequest(f"expected JPEG, PNG or WebP, got {found}") from None
    except DAMAGE as error:
        raise BadRequest(f"it is damaged: {error}") from None
    if image.width * image.height > pixel_limit:
        raise TooLarge(
            f"{image.width} by {image.height} pixels is over the limit of {pixel_limit:,} "
            "(--image-pixel-limit)"
        )
    if max(image.size) > LONGEST_SIDE:
        raise TooLarge(
            f"a side of {max(image.size):,} pixels is over the limit of {LONGEST_SIDE:,}"
        )
    if content.startswith(b"\xff") and any(islice(SCAN_START.finditer(content), MOST_SCANS, None)):
        raise TooLarge(f"it is a JPEG with more than {MOST_SCANS} scans")
    return image


def memory_to_decode(image: Image.Image) -> int:
    """Returns the most bytes that `fill` needs. Resizing widens a thin strip."""
    copies = 2  # the pixels, and those turned, converted or cropped
    if image.format == "WEBP" or image.has_transparency_data or image.mode.startswith("I"):
        copies = 5
    elif image.info.get("progressive") or "exif" in image.info or image.format == "PNG":
        copies = 3
    return 4 * copies * max(image.width, 512) * max(image.height, 512)


def fill(planes: Array, image: Image.Image, settings: ImageSettings) -> None:
    """Decodes and closes the image. `planes` is its row of the input, channels first."""
    bands = _shrink(image, settings).split()
    ordered = bands[::-1] if settings["channels"] == "bgr" else bands
    for plane, band in zip(planes, ordered, strict=True):
        plane[...] = np.asarray(band)
    mean, std = (np.reshape(each, (-1, 1, 1)) for each in (settings["mean"], settings["std"]))
    planes *= (settings["rescale"] / std).astype(np.float32)
    planes -= (mean / std).astype(np.float32)


def _shrink(image: Image.Image, settings: ImageSettings) -> Image.Image:
    try:
        image.load()
        mode = "L" if settings["channels"] == "grey" else "RGB"
        return _resize(_flatten(_upright(image), mode), settings)
    except DAMAGE as error:
        raise BadRequest(f"it is damaged: {error}") from None
    finally:
        image.close()


def _upright(image: Image.Image) -> Image.Image:
    with suppress(*DAMAGE):  # With EXIF that cannot be read, a viewer would show it unturned too.
        turn = TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
        return image if turn is None else image.transpose(turn)
    return image


def _flatten(image: Image.Image, mode: str) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def _resize(image: Image.Image, settings: ImageSettings) -> Image.Image:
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
