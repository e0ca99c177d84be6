"""gzip and deflate, for request and reply bodies."""

import io
import re
import zlib

from inference.errors import BadRequest, TooLarge, UnsupportedEncoding
from inference.system import memory
from inference.wording import quote, size_text

STEP = 2**18  # Each is counted before the next is inflated.
WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}
# tritonclient refuses a reply that inflates past this, and its asyncio client always offers gzip.
LARGEST_COMPRESSED_REPLY = 32 * 2**20
# A reply that fits one packet gains nothing.
SMALLEST_COMPRESSED_REPLY = 1024


def inflate(body: bytes | memoryview, encoding: str, limit: int) -> bytes:
    encoding = encoding.strip().lower()
    if encoding == "identity":
        return bytes(body)
    if encoding not in WINDOW_BITS:
        rule = "Content-Encoding must be gzip or deflate"
        raise UnsupportedEncoding(f"{rule}, got {quote(encoding)}", rule)
    inflater = zlib.decompressobj(WINDOW_BITS[encoding])
    inflated = io.BytesIO()
    for start in range(0, len(body), STEP):
        rest, is_full = body[start : start + STEP], True
        while is_full and not inflater.eof:
            try:
                is_full = inflated.write(inflater.decompress(rest, STEP)) == STEP
            except zlib.error as error:
                raise BadRequest(f"the body is not valid {encoding} data: {error}") from None
            if inflated.tell() > limit:
                raise TooLarge(
                    f"the body inflates past the limit of {size_text(limit)} "
                    "(--request-payload-limit)"
                )
            memory.hold(len(body) + inflated.tell())
            rest = inflater.unconsumed_tail
        if inflater.eof and not inflater.unused_data and start + STEP >= len(body):
            return inflated.getvalue()
        if inflater.eof:
            break
    raise BadRequest(f"the body is not exactly one whole {encoding} stream")


def choose_encoding(accepted: str, size: int) -> str | None:
    """Returns the encoding to give a reply of this size, by the request's Accept-Encoding."""
    if not SMALLEST_COMPRESSED_REPLY <= size < LARGEST_COMPRESSED_REPLY:
        return None
    offers = re.findall(r"\b(gzip|deflate)\s*(?:;\s*q=([01](?:\.\d*)?))?", accepted.lower())
    weights = {name: float(weight or 1) for name, weight in offers}
    return max((name for name in weights if weights[name]), key=weights.__getitem__, default=None)


def deflate(body: bytes, encoding: str) -> bytes:
    return zlib.compress(body, level=1, wbits=WINDOW_BITS[encoding])
