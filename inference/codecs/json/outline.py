"""Cuts a large JSON text into pieces that can be parsed one at a time.

Parsed at once, `0,` takes twenty times its size. So only objects and small values are parsed here.
A large array is left as text, cut between its items. Every byte is either checked here or lies in
a piece, so a text whose pieces all parse is valid JSON.
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from inference.codecs.json.budget import Budget, memory_of_text, memory_to_parse
from inference.codecs.json.plain import TOO_DEEP, as_members, parse_json
from inference.errors import BadRequest

PIECE = 2**18
SMALL_ARRAY = 2048
DEEPEST = 40
MOST_GAPS = 12  # In valid JSON, a comma comes within a few marks of an item's end.
# Each member of an object takes far longer than an item of an array, so it is also counted higher.
BYTES_A_MEMBER = 1024

_SPACE = re.compile(rb"[ \t\n\r]*+")
_SCALAR = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[\w.+-]++', re.DOTALL)
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_QUOTE, _COMMA, _FIRST_BRACKET = b'",['


@dataclass(slots=True)
class Piece:
    """One or more whole items of an array, as they stand in the text."""

    start: int
    end: int
    commas: int
    is_read: bool = False


@dataclass(slots=True, repr=False)
class LargeArray:
    parts: list[Any]  # Each is a Piece, or else a single item that is larger than a piece.

    def most_values(self) -> int:
        """Returns a bound on the values in it, at any depth. For numbers it is exact."""
        return sum(
            part.commas + 1
            if type(part) is Piece
            else part.most_values()
            if type(part) is LargeArray
            else 1
            for part in self.parts
        )

    def __repr__(self) -> str:
        return "an array"


class Outline:
    """`value` is the text as ordinary Python values, but for each LargeArray."""

    def __init__(self, text: bytes, budget: Budget) -> None:
        self._text, self._budget = text, budget
        self.pieces: list[Piece] = []
        self.value, end = self._value(3 if text.startswith(b"\xef\xbb\xbf") else 0, 0)
        if end < len(text):
            raise self._syntax("nothing more", end)

    def text_of(self, piece: Piece) -> bytes:
        """Returns an array of the piece's items."""
        piece.is_read = True
        return b"".join([b"[", memoryview(self._text)[piece.start : piece.end], b"]"])

    def parse(self, piece: Piece) -> list[Any]:
        text = self.text_of(piece)
        self._budget.spend(memory_to_parse(text))
        items: list[Any] = parse_json(text, mark_rounded=True, offset=piece.start - 1)
        return items

    def _skip(self, at: int) -> int:
        return _SPACE.match(self._text, at).end()  # type: ignore[union-attr]

    def _syntax(self, expected: str, at: int) -> BadRequest:
        return BadRequest(f"the body is not valid JSON: expected {expected} at byte {at}")

    def _value(self, at: int, depth: int) -> tuple[Any, int]:
        """Returns the value that comes next, and where the space after it ends."""
        if depth > DEEPEST:
            raise BadRequest(TOO_DEEP)
        at = self._skip(at)
        read = {b"[": self._array, b"{": self._object}.get(self._text[at : at + 1])
        value, end = read(at + 1, depth + 1) if read else self._scalar(at)
        return value, self._skip(end)

    def _scalar(self, at: int) -> tuple[Any, int]:
        match = _SCALAR.match(self._text, at)
        if not match:
            raise self._syntax("a value", at)
        self._budget.spend(match.end() - at)
        self._budget.spend(needed := memory_of_text(text := match[0]))
        value = parse_json(text, mark_rounded=True, offset=at)
        self._budget.spend(-len(text) - needed // 2)  # Only the value stays.
        return value, match.end()

    def _object(self, at: int, depth: int) -> tuple[dict[str, Any], int]:
        text, pairs = self._text, []
        at = self._skip(at)
        if text[at : at + 1] == b"}":
            return {}, at + 1
        while True:
            self._budget.spend(BYTES_A_MEMBER)
            if text[at : at + 1] != b'"':
                raise self._syntax("a key in double quotes", at)
            key, at = self._value(at, depth)
            if text[at : at + 1] != b":":
                raise self._syntax("':'", at)
            value, at = self._value(at + 1, depth)
            pairs.append((key, value))
            if text[at : at + 1] == b"}":
                return as_members(pairs), at + 1
            if text[at : at + 1] != b",":
                raise self._syntax("',' or '}'", at)
            at = self._skip(at + 1)

    def _array(self, at: int, depth: int) -> tuple[list[Any] | LargeArray, int]:
        text, parts = self._text, list[Any]()
        piece = self._cut(at, SMALL_ARRAY)
        if piece and text[piece.end] == ord("]"):
            return self.parse(piece), piece.end + 1
        while True:
            at = self._skip(at)
            if text[at : at + 1] == b"]" and not parts:
                return [], at + 1
            # An array of a few kilobytes must not cost the scan of a whole piece.
            piece = self._cut(at, PIECE // 16) if not parts else None
            if not piece or text[piece.end] != ord("]"):
                piece = self._cut(at, PIECE)
            if piece and piece.end == at:
                raise self._syntax("a value", at)
            if piece:
                self.pieces.append(piece)
            part, at = (piece, piece.end) if piece else self._value(at, depth)
            parts.append(part)
            if text[at : at + 1] == b"]":
                return LargeArray(parts), at + 1
            if text[at : at + 1] != b",":
                raise self._syntax("',' or ']'", at)
            at += 1

    def _cut(self, at: int, size: int) -> Piece | None:
        """Returns the items from `at` that end within `size` bytes, or None if none does."""
        window = self._text[at : at + size]
        if b"\\" in window:
            window = window.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        cells = np.frombuffer(window, np.uint8)
        has_strings = b'"' in window
        is_mark = cells >= _FIRST_BRACKET
        marks = np.flatnonzero(is_mark | (cells == _QUOTE) if has_strings else is_mark)
        steps = _STEPS[cells[marks]]
        in_string = np.logical_xor.accumulate(cells[marks] == _QUOTE)
        steps[in_string] = 0
        depths = np.cumsum(steps, dtype=np.int32)
        if (depths < 0).any():
            end = int(marks[np.argmax(depths < 0)])
        else:
            # The array's own commas lie in the gaps after these marks, and before the first mark.
            gaps = np.flatnonzero((depths == 0) & ~in_string)
            end = -1
            for gap in [*gaps[::-1][:MOST_GAPS].tolist(), -1]:
                stop = marks[gap + 1] if gap + 1 < marks.size else None
                if (end := window.rfind(b",", marks[gap] if gap >= 0 else 0, stop)) >= 0:
                    break
            if end < 0:
                return None
        return Piece(at, at + end, int(np.count_nonzero(cells[:end] == _COMMA)))
