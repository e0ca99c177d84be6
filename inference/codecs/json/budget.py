"""Counts the memory that reading one body takes, and refuses a body that would take too much."""

import re
import sys
from typing import Any

import numpy as np

from inference.codecs.json.plain import parse_strict_object
from inference.errors import TooLarge
from inference.schema.element_types import Array
from inference.schema.packed_strings import PackedStrings
from inference.system.memory import FLAG, HOLDING, hold
from inference.wording import size_text

# `0,` is two bytes, and eight as an int64.
LARGEST_GROWTH = 4.5
# At worst, parsing a text at once takes this many times its size, as for `{},` or `0,`.
PARSING_GROWTH = 32
STEP = 4 * 2**20
# As Python objects, each with its place in a list or a dict.
BYTES_A_VALUE, BYTES_A_CONTAINER = 72, 104
BYTES_A_STRING = 96
SAMPLE = 128
_ASTRAL = re.compile(rb"[\xf0-\xf4]|\\u[dD]")


class Budget:
    """Owns the sum for one body, which it keeps as the work of this thread's request."""

    def __init__(self, size: int, spare: int = 0) -> None:
        """`spare` is for what is made and soon freed again."""
        self._holding = holding = HOLDING.get()
        self._size, self._spare = size, spare
        self.spent = self._reserved = 0
        self._most = sys.maxsize
        if holding:
            account = holding.account
            in_proportion = max(int(LARGEST_GROWTH * size), account.limit // 4)
            self._most = min(in_proportion, account.largest - holding.held - spare)

    def spend(self, amount: int) -> None:
        self.spent += amount
        if self.spent > self._most:
            raise TooLarge(
                f"decoding this body of {size_text(self._size)} would take more than "
                f"{size_text(max(self._most, 0))} of memory ({FLAG}). Send fewer rows at once, or "
                "binary tensors"
            )
        if self._holding and (self.spent > self._reserved or not self._holding.working):
            self._reserved = min(self.spent + min(self.spent, STEP), self._most)
            self._holding.work(self._reserved + self._spare)


def parse_settings(body: bytes) -> dict[str, Any]:
    """Parses a body that has no tensors, and has its request hold the result."""
    Budget(len(body)).spend(needed := memory_to_parse(body))
    parsed = parse_strict_object(body)
    hold(needed)
    return parsed


def memory_to_parse(text: bytes) -> int:
    """Estimates the most that `parse_json` needs."""
    values = text.count(b",") + 2 * text.count(b":")
    containers = text.count(b"[") + text.count(b"{")
    return values * BYTES_A_VALUE + containers * BYTES_A_CONTAINER + memory_of_text(text)


def memory_of_text(text: bytes) -> int:
    """It is decoded and then parsed. One wide character widens all the others in its string."""
    if text.isascii() and b"\\u" not in text:
        return 2 * len(text)
    return (8 if _ASTRAL.search(text) else 4) * len(text)


def memory_of_strings(array: Array, every: int = 1) -> int:
    """Includes the runtime's copy of them. It looks at one in `every`."""
    strings = array.ravel()[::every].tolist()
    width = 1 if all(map(str.isascii, strings)) else 4
    return array.size * BYTES_A_STRING + 2 * width * every * sum(map(len, strings))


def memory_of(value: Any) -> int:
    """Estimates the memory of an input or an output, in microseconds."""
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            return memory_of_strings(value, value.size // SAMPLE | 1)
        return value.nbytes
    if isinstance(value, PackedStrings):
        return value.size * BYTES_A_STRING + 2 * value.cells.nbytes
    if isinstance(value, dict):
        return BYTES_A_CONTAINER + 2 * BYTES_A_VALUE * len(value)
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return len(value) * memory_of(value[0])  # A ZipMap's rows are alike, and many.
    return sum(map(memory_of, value)) if isinstance(value, list) else 0
