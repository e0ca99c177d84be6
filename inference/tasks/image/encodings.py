"""Takes images out of a JSON value, where each is base64 or a data URL."""

import base64
import re

from inference.errors import BadRequest, TooLarge, unexpected
from inference.schema.option_kinds import refusal
from inference.tasks.image.decoding import IMAGE_START

MOST_IMAGES = 256
EXPECTED = "an image as base64 or a data URL"
ADDRESS = re.compile(r"[a-z][a-z\d+.-]{0,30}://|file:|blob:|www\.", re.IGNORECASE)
DATA_URL = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)
FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")


def read_images(value: object, where: str) -> list[bytes]:
    """`value` is one image or a list of them. Bytes are a file, and are kept as they are."""
    if not isinstance(value, list):
        return [_read(value, where)]
    if not value:
        raise unexpected(where, "at least one image", "an empty array")
    if len(value) > MOST_IMAGES:
        raise TooLarge(f"a request may have at most {MOST_IMAGES} images")
    return [_read(each, f"{where}[{at}]") for at, each in enumerate(value)]


def _read(value: object, where: str) -> bytes:
    if isinstance(value, bytes):
        return value
    match value:  # as the clients of Jina and of OpenAI's chat API wrap it
        case {"image": inner, **others} | {"url": inner, **others} if not others:
            value = inner
        case {"type": "image_url", "image_url": {"url": inner}}:
            value = inner
    if not isinstance(value, str):
        raise refusal(where, EXPECTED, value)
    text = value.lstrip()
    if ADDRESS.match(text):
        raise BadRequest(
            f"{where}: this is an address, and the server fetches nothing, since a caller could "
            "then reach whatever the server can. Send the file's bytes, or base64 or a data URL"
        )
    header = DATA_URL.match(text)
    try:
        content = _from_base64(text[header.end() if header else 0 :])
    except ValueError:
        content = b""
    # A short sentence or a file's path may be valid base64 too.
    if not IMAGE_START.match(content):
        raise refusal(where, EXPECTED, value)
    return content


def _from_base64(text: str) -> bytes:
    """Takes either alphabet, with or without line breaks and padding."""
    letters = text.encode("ascii").translate(FROM_URL_SAFE, b" \t\r\n").rstrip(b"=")
    return base64.b64decode(letters + b"=" * (-len(letters) % 4), validate=True)
