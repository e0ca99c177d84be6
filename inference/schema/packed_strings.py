"""A tensor of many short strings, which reaches the runtime with no Python object for each."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from inference.schema.element_types import Array

WORTH_PACKING = 512  # strings
WIDEST = 256
MOST_PADDING = 4  # as a multiple of the text that they are cut from


class PackedStrings:
    """It stands for an array of `str`, which `np.asarray` makes of it. It never changes.

    It is no array itself, because NumPy would join its `cells` with an array of `str` as `bytes`
    objects, and the runtime would take those for the text `b'...'`. Only a Runner reads the cells.
    """

    __slots__ = ("cells",)
    dtype = np.dtype(object)

    def __init__(self, cells: Array) -> None:
        """Each cell is UTF-8, and then at least one NUL, at which the runtime stops reading."""
        self.cells = cells

    @classmethod
    def cut(cls, text: bytes, starts: Array, lengths: Array) -> Self | None:
        """The strings must be UTF-8 with no NUL. Returns None if padding them would not pay."""
        width = int(lengths.max()) + 1
        if width > WIDEST or width * lengths.size > MOST_PADDING * len(text):
            return None
        cells = windows(text, width)[starts]
        masks = np.tri(width, k=-1, dtype=np.uint8).view(f"S{width}").ravel()  # by length
        np.multiply(raw := cells.view(np.uint8), masks[lengths].view(np.uint8), out=raw)
        return cls(cells)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cells.shape

    @property
    def ndim(self) -> int:
        return self.cells.ndim

    @property
    def size(self) -> int:
        return self.cells.size

    def __len__(self) -> int:
        return len(self.cells)

    def reshape(self, shape: Sequence[int]) -> Self:
        return type(self)(self.cells.reshape(shape))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        strings = map(bytes.decode, self.cells.ravel().tolist())
        return np.fromiter(strings, object, self.size).reshape(self.shape)


def unpacked(value: Any) -> Any:
    """Returns an input's value in its ordinary form."""
    return np.asarray(value) if type(value) is PackedStrings else value


def windows(text: bytes, width: int) -> Array:
    """Returns an array whose item N is the `width` bytes from N on, with NULs past the end."""
    return np.ndarray((len(text) + 1,), f"S{width}", text + bytes(width), strides=(1,))
