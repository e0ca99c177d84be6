"""From an image's file to its upright pixels, within the limits on their number and memory."""

import io
import re
import struct
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import islice

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from inference.errors import BadRequest, TooLarge
from inference.system import memory
from inference.tasks.image import heic

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF")  # that Pillow decodes
FORMAT_NAMES = "JPEG, PNG, WebP, AVIF or HEIC"
# Not every browser knows the last two types, and so their endings are given as well.
MEDIA_TYPES = "image/jpeg,image/png,image/webp,image/avif,image/heic,image/heif,.heic,.heif"
DAMAGE = (
    *(OSError, SyntaxError, ValueError, EOFError, TypeError, RuntimeError, struct.error),
    *(LookupError, ArithmeticError),  # Pillow's EXIF reader indexes and divides by what it finds.
)
OTHER_FORMATS = {
    "GIF": rb"GIF8",
    "BMP": rb"BM",
    "TIFF": rb"II\*\0|MM\0\*",
    "a video, or an AVIF that is damaged": rb"\0\0\0.ftyp",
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
VIDEO_CODEC_COPIES = 7  # AVIF and HEIC go through planes of up to 16 bits, and then rows.
SMALLEST_COUNTED = 512  # of a side, for its memory
THUMBNAIL_SIZE = (1024, 1024)

Image.MAX_IMAGE_PIXELS = None  # The limit is ours, and is checked before anything is decoded.
warnings.filterwarnings("ignore", module=r"PIL\.")  # They quote the caller's metadata.


@contextmanager
def decoded(
    content: bytes, pixel_limit: int, mode: str = "RGB", more_memory: int = 0
) -> Iterator[Image.Image]:
    """Gives the image upright and opaque. Its memory, and so much more, counts within the block."""
    needed, load = read_header(content, pixel_limit)
    # A file of a few bytes can decode to a gigabyte.
    with memory.working(needed + more_memory), ExitStack() as stack:
        try:
            image = stack.enter_context(closing(load()))
            flat = stack.enter_context(closing(_flatten(_upright(image), mode)))
        except DAMAGE as error:
            raise BadRequest(f"it is damaged: {error}") from None
        yield flat


def thumbnail(content: bytes, pixel_limit: int) -> tuple[bytes, tuple[int, int]]:
    """Returns a JPEG that any browser can show, and the size of the upright original."""
    with decoded(content, pixel_limit) as image:
        size = image.size
        image.thumbnail(THUMBNAIL_SIZE)
        image.save(file := io.BytesIO(), "JPEG", quality=85, comment=b"")
    return file.getvalue(), size


def read_header(content: bytes, pixel_limit: int) -> tuple[int, Callable[[], Image.Image]]:
    """Checks the limits. Returns the bytes that decoding and resizing need, and what decodes it."""
    if heic.START.match(content):
        width, height = size = heic.stated_size(content)
        _check_size(size, pixel_limit)
        needed = _memory(size, VIDEO_CODEC_COPIES)
        return needed, partial(heic.decode, content, width * height, needed)
    image = _open(content)
    _check_size(image.size, pixel_limit)
    if content.startswith(b"\xff") and any(islice(SCAN_START.finditer(content), MOST_SCANS, None)):
        raise TooLarge(f"it is a JPEG with more than {MOST_SCANS} scans")
    return _memory(image.size, _copies(image)), partial(_load, image)


def _open(content: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(content), formats=FORMATS)
    except UnidentifiedImageError:
        kinds = (name for name, start in OTHER_FORMATS.items() if re.match(start, content, re.S))
        found = next(kinds, "something else, or one that is damaged" if content else "no bytes")
        raise BadRequest(f"expected {FORMAT_NAMES}, got {found}") from None
    except DAMAGE as error:
        raise BadRequest(f"it is damaged: {error}") from None


def _load(image: Image.Image) -> Image.Image:
    if image.format != "AVIF":
        image.load()
        return image
    # A frame may be far larger than the header says. `load` takes its limit for that from a
    # global, so only this call can hold each file to the size that has been counted for it.
    most = max(image.width * image.height, SMALLEST_COUNTED**2)
    with closing(image):
        rows, *_ = image._decoder.get_frame(0, most)  # type: ignore[attr-defined]
        del image._decoder  # type: ignore[attr-defined]
        frame = Image.frombytes(image.mode, image.size, rows)
    frame.info = image.info
    return frame


def _check_size(size: tuple[int, int], pixel_limit: int) -> None:
    if size[0] * size[1] > pixel_limit:
        raise TooLarge(
            f"{size[0]} by {size[1]} pixels is over the limit of {pixel_limit:,} "
            "(--image-pixel-limit)"
        )
    if max(size) > LONGEST_SIDE:
        raise TooLarge(f"a side of {max(size):,} pixels is over the limit of {LONGEST_SIDE:,}")


def _copies(image: Image.Image) -> int:
    if image.format == "AVIF":
        return VIDEO_CODEC_COPIES
    if image.format == "WEBP" or image.has_transparency_data or image.mode.startswith("I"):
        return 5
    if image.info.get("progressive") or "exif" in image.info or image.format == "PNG":
        return 3
    return 2  # the pixels, and those turned, converted or cropped


def _memory(size: tuple[int, int], copies: int) -> int:
    """Pillow keeps four bytes for a pixel. Resizing widens a thin strip."""
    return 4 * copies * max(size[0], SMALLEST_COUNTED) * max(size[1], SMALLEST_COUNTED)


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
