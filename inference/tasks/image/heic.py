"""Decodes HEIC files, each in a child process.

libheif is often found to misread crafted files. A child that crashes, hangs or takes more memory
than the file's header accounts for costs only its own request.
"""

import re
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from PIL import Image

from inference.errors import BadRequest, LoadFailed, Unavailable
from inference.system.child import call_in_child

DECODE = f"{__name__}:decode_in_child"
# A file lists its brands at the start, and any of these means that it has HEVC images.
START = re.compile(rb"\0\0\0.ftyp(?:....){0,16}?he[iv][cxms]", re.DOTALL)
SIZE_BOX = re.compile(rb"\0\0\0\x14ispe\0\0\0\0(.{8})", re.DOTALL)
MOST_BOXES = 64  # that are looked at. A photo has three or four.
HEADER_BYTES = 2**20
SECONDS = 30
CHILD_BYTES = 256 * 2**20  # that it may take whatever the image, most of it shared with its parent


def stated_size(content: bytes) -> tuple[int, int]:
    """Returns the largest of the sizes that the file gives its photo, tiles and thumbnails."""
    boxes = SIZE_BOX.findall(content, 0, HEADER_BYTES)
    boxes += SIZE_BOX.findall(content, max(len(content) - HEADER_BYTES, 0))
    sizes = [struct.unpack(">II", box) for box in boxes]
    if not sizes:
        raise BadRequest("it is damaged: it is a HEIC that gives no size")
    return max(sizes, key=lambda size: size[0] * size[1])


def _check_whole(content: bytes) -> None:
    """libheif would leave blank the tiles that are missing, and report no error."""
    start = 0
    for _ in range(MOST_BOXES):
        size, kind = int.from_bytes(content[start : start + 4]), content[start + 4 : start + 8]
        if size == 1:
            size = int.from_bytes(content[start + 8 : start + 16]) or len(content)
        if kind == b"mdat" and start + size > len(content):
            raise BadRequest("it is damaged: it is cut short")
        start += size
        if size < 8 or start >= len(content):
            return


def decode(content: bytes, most_pixels: int, memory: int) -> Image.Image:
    """Returns the file's main image, turned and mirrored as the file says."""
    _check_whole(content)
    try:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            Path(file.name).write_bytes(content)
            arguments = {"path": file.name, "most_pixels": most_pixels}
            found = call_in_child(DECODE, arguments, SECONDS, CHILD_BYTES + memory)
            if "damage" in found:
                raise BadRequest(f"it is damaged: {found['damage']}")
            if "fault" in found:
                raise OSError(None, found["fault"])
            layout = found["mode"], found["stride"]
            return Image.frombytes(found["mode"], found["size"], file.readall(), "raw", *layout)
    except LoadFailed:
        raise BadRequest(
            "it is damaged: decoding it failed, or took more time or memory than its size needs"
        ) from None
    except OSError as error:
        raise Unavailable(f"a HEIC needs a temporary file: {error.strerror}") from None


def decode_in_child(path: str, most_pixels: int) -> Iterator[dict[str, Any]]:
    """Puts the pixels in the place of the file's content."""
    from pillow_heif import heif, options  # No worker is to load it.

    options.THUMBNAILS = options.DEPTH_IMAGES = options.AUX_IMAGES = False
    with Path(path).open("r+b") as file:
        Path(path).unlink()  # Nothing of the photo is then left if the worker is killed.
        try:
            image = heif.open_heif(file.read(), remove_stride=False)
            if image.size[0] * image.size[1] > most_pixels:
                raise ValueError("its header gives two sizes")
            pixels = image.data
        except (ValueError, EOFError, SyntaxError, RuntimeError, OSError, IndexError) as error:
            yield {"damage": " ".join(str(error).split())}
            return
        try:
            file.seek(0)
            file.write(pixels)
            file.truncate()
        except OSError as error:
            yield {"fault": error.strerror}
            return
    yield {"mode": image.mode, "size": image.size, "stride": image.stride}
