"""Cuts a file of text into blocks of whole rows, in UTF-8."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np

from inference.errors import BadRequest, TooLarge
from inference.wording import quote, size_text

LONGEST_ROW = 8 * 2**20
MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
# Python also has codecs that are no character sets, and some of those take quadratic time.
CHARACTER_SETS = re.compile(r"utf-(8|16|32).*|ascii|cp\d+|(iso8859|mac|koi8|euc|gb|big5|shift).*")
SAVE_AS_UTF8 = (
    "Save it as UTF-8, or name its encoding with --encoding or the Content-Type's charset"
)

type Read = Callable[[int], bytes]


def as_utf8(file: IO[bytes], stated: str | None) -> Read:
    """A byte-order mark comes before what was stated. No encoding is guessed."""
    start = file.read(4)
    marked = next((name for mark, name in MARKS.items() if start.startswith(mark)), None)
    file.seek(len(codecs.BOM_UTF8) if marked == "utf-8" else 0)
    encoding = marked or _character_set(stated or "utf-8")
    if encoding in ("utf-8", "utf-8-sig"):
        return file.read
    text = io.TextIOWrapper(file, encoding, newline="")

    def read(size: int) -> bytes:
        try:
            return text.read(size).encode()
        except UnicodeError:
            raise BadRequest(f"the file is not valid {encoding}. {SAVE_AS_UTF8}") from None

    return read


def _character_set(name: str) -> str:
    try:
        found = codecs.lookup(name).name
    except LookupError, ValueError:
        found = ""
    if not CHARACTER_SETS.fullmatch(found):
        raise BadRequest(f"{quote(name)} is no known encoding; expected one like utf-8 or cp1252")
    return found


def count_lines(text: bytes) -> int:
    """NumPy does this ten times as fast as `bytes.count`."""
    codes = np.frombuffer(text, np.uint8)
    is_feed = codes == ord("\n")
    if b"\r" not in text:
        return int(np.count_nonzero(is_feed))
    is_return = codes == ord("\r")
    return int(
        np.count_nonzero(is_feed | is_return) - np.count_nonzero(is_return[:-1] & is_feed[1:])
    )


def blocks(
    rest: bytes, read: Read, size: int, delimiter: str | None, line: int
) -> Iterator[tuple[bytes, int]]:
    """Yields each block with the number of its first line. `rest` has been read already.

    Arrow lets a stray quote swallow the rows after it, so the quotes are checked here. With no
    delimiter, a quote is a character like any other.
    """
    whole_rows = _whole_rows(delimiter) if delimiter else None
    while (more := read(size)) or rest:
        text, is_last = rest + (more or b"\n"), not more
        # A last CR may be half of a CRLF.
        end = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1
        has_quotes = b'"' in text
        if whole_rows and has_quotes:
            end = whole_rows.match(text, 0, end).end()  # type: ignore[union-attr]
        if end:
            yield (block := text[:end]), line
            line += count_lines(block)
        rest = text[end:]
        if rest and (is_last or len(rest) > LONGEST_ROW):
            too_long = f"is over the limit of {size_text(LONGEST_ROW)} for a row"
            if not (whole_rows and has_quotes):
                raise TooLarge(f"line {line} {too_long}")
            raise BadRequest(
                f"line {line} has a quote that is never closed, or text after a closing quote"
                f"{'' if is_last else f', or {too_long}'}. Put quotes round a cell that starts "
                "with one, and double each quote within it"
            )


def _whole_rows(delimiter: str) -> re.Pattern[bytes]:
    ends = re.escape(delimiter) + r"\r\n"
    quoted = f'(?<![^{ends}])"(?:[^"]*+"")*+[^"]*+"(?=[{ends}])'
    within_a_cell = f'(?<=[^{ends}])"'
    return re.compile(rf'(?:(?:[^"\r\n]++|{quoted}|{within_a_cell})*+[\r\n])*+'.encode())
