"""What the proof knows about a value in a merged run.

Every description is a claim about how the value relates to those of the requests run alone. A rule
assumes the claims about its node's inputs, and must make true ones about its outputs.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inference.engine.batching.errors import MISALIGNED, MIXES_ROWS, NodeUnproved
from inference.engine.batching.sizes import ONE, ROWS, ZERO, Size, product, size, unknown

HIGHEST_RANK = 32
MOST_ITEMS = 256

type Shape = tuple[Size, ...]
type Items = NDArray[Any]  # of Size objects


@dataclass(frozen=True, eq=False)
class Tensor:
    """A tensor that is shared by all rows, or that has a part for each row.

    With no `axis`, it is the same whatever the requests hold and however many rows they have.
    Otherwise that axis, unfolded to [outer, rows, inner], holds at each row's index just what the
    row gives when it is run alone. `items` and `row_step` can each state an exception to this, and
    only the rules that ask for such tensors are given them.
    """

    shape: Shape
    axis: int | None = None
    outer: Size = ONE
    # The elements of a small tensor of integers or booleans. They may count the rows.
    items: Items | None = None
    # The elements of a small constant of floats.
    floats: tuple[float, ...] | None = None
    # Each element also has its row's index times this added to it. None stands for any other
    # dependence on the row's index.
    row_step: Size | None = ZERO
    # The least and the greatest that an integer element can be, before `row_step` is added.
    bounds: tuple[Size, Size] | None = None

    def __post_init__(self) -> None:
        if self.rank > HIGHEST_RANK:
            raise NodeUnproved("gives a tensor with too many axes to follow")
        growing = [axis for axis, length in enumerate(self.shape) if length.counts_rows]
        if growing != ([] if self.axis is None else [self.axis]):
            raise NodeUnproved("gives a tensor that does not have exactly one batch axis")
        if self.axis is not None:
            inner = self.shape[self.axis].divided_by(self.outer * ROWS)
            if inner is None or inner.counts_rows or self.outer.counts_rows:
                raise NodeUnproved("gives a tensor that does not divide into whole rows")

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def counts_rows(self) -> bool:
        return self.items is not None and any(each.counts_rows for each in self.items.flat)

    @property
    def is_single(self) -> bool:
        return all(length == 1 for length in self.shape)

    def position(self, axis: int) -> int:
        """Returns an axis as an index from the front."""
        return position(axis, self.rank)

    def require_apart(self, axes: Iterable[int]) -> None:
        """Checks that an operator which works along these axes leaves the batch axis alone."""
        if self.axis in [self.position(axis) for axis in axes]:
            raise NodeUnproved(MIXES_ROWS)

    def require_aligned(self, other: Tensor, axis: int | None) -> None:
        """Checks that `other` has on `axis` the rows that this has on its batch axis, if any."""
        if self.axis is None and other.axis is None:
            return
        if self.axis is None or axis is None or other.axis != axis:
            raise NodeUnproved(MISALIGNED)
        if (other.shape[axis], other.outer) != (self.shape[self.axis], self.outer):
            raise NodeUnproved(MISALIGNED)

    def with_shape(self, shape: Iterable[Size]) -> Tensor:
        """Returns a tensor of other elements, whose rows lie on the same axis."""
        return Tensor(tuple(shape), self.axis, self.outer)

    def resized(self, lengths: Mapping[int, Size]) -> Tensor:
        """Returns a tensor of other elements, in which some axes have other lengths."""
        changed = {self.position(axis): length for axis, length in lengths.items()}
        return self.with_shape(changed.get(axis, old) for axis, old in enumerate(self.shape))

    def rearranged(self, axes: Sequence[int | Size]) -> Tensor:
        """Returns a tensor of other elements.

        Each axis is one of this tensor's, or a new one's length.
        """
        shape = tuple(self.shape[each] if isinstance(each, int) else each for each in axes)
        if self.axis is None:
            return Tensor(shape)
        kept = [each if isinstance(each, int) else None for each in axes]
        if self.axis not in kept:
            raise NodeUnproved(MIXES_ROWS)
        return Tensor(shape, kept.index(self.axis), self.outer)

    def holding(self, source: Tensor) -> Tensor:
        """Returns this tensor, filled with elements of `source` that stay in their rows."""
        return replace(self, row_step=source.row_step, bounds=source.bounds)


@dataclass(frozen=True, eq=False)
class RowCoordinates:
    """Indices for GatherND or ScatterND, each of which begins with the index of its own row."""

    layout: Tensor


@dataclass(frozen=True, eq=False)
class PaddedTokens:
    """A matrix of each row's tokens, padded to the length of the batch's longest row."""

    texts: Tensor  # with one text for each row of the matrix
    padding: bytes
    rank: int  # Axes of length one may lie between the rows and the tokens.


@dataclass(frozen=True, eq=False)
class TensorList:
    """An ONNX sequence whose length is known."""

    tensors: tuple[Tensor, ...]


type Value = Tensor | RowCoordinates | PaddedTokens | TensorList


def position(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise NodeUnproved("names an axis that its input does not have")
    return axis % rank


def small_shape(shape: Shape) -> tuple[int, ...] | None:
    """Returns the shape in numbers, if it is fixed and small enough to follow the elements."""
    numbers = tuple(length.number for length in shape if length.number is not None)
    is_small = all(0 <= number <= MOST_ITEMS for number in (*numbers, math.prod(numbers)))
    return numbers if len(numbers) == len(shape) and is_small else None


def from_items(elements: Iterable[Size | int], shape: Sequence[int] = (-1,)) -> Tensor:
    items = np.array([size(each) for each in elements], dtype=object).reshape(shape)
    return from_array(items)


def from_array(items: Items | Size) -> Tensor:
    array = np.asarray(items, dtype=object)
    if array.size > MOST_ITEMS:
        raise NodeUnproved("computes with too many sizes to follow")
    numbers = [each.number for each in array.flat]
    bounds = None
    if numbers and None not in numbers:
        bounds = size(min(numbers)), size(max(numbers))
    elif array.size == 1 and not array.flat[0].counts_rows:
        bounds = array.flat[0], array.flat[0]
    return Tensor(tuple(map(size, array.shape)), items=array, bounds=bounds)


def items_of(tensor: Tensor) -> Items | None:
    """Returns the elements of a small, shared integer tensor, with symbols for unknown ones."""
    shape = small_shape(tensor.shape)
    if tensor.items is not None or shape is None:
        return tensor.items
    symbols = [unknown(-math.inf) for _ in range(math.prod(shape))]
    return np.array(symbols, dtype=object).reshape(shape)


def filled(shape: Iterable[Size]) -> Tensor:
    """Returns a tensor of one repeated element.

    Whichever axis grows with the rows is its batch axis.
    """
    shape = tuple(shape)
    growing = (axis for axis, length in enumerate(shape) if length.counts_rows)
    return Tensor(shape, next(growing, None))


def reshaped(tensor: Tensor, shape: Iterable[Size]) -> Tensor:
    """Returns the same elements in the same order, in a shape that has room for exactly as many."""
    result = filled(shape)
    if (tensor.axis is None) != (result.axis is None):
        raise NodeUnproved("reshapes in a way that fits only some numbers of rows")
    if tensor.axis is None or result.axis is None:
        numbers = small_shape(result.shape)
        if tensor.items is not None and numbers is not None:
            return from_array(tensor.items.reshape(numbers))
        if tensor.counts_rows:
            raise NodeUnproved("reshapes a value that holds the number of rows")
        return result.holding(tensor)
    # In memory the rows take turns, once for each index of the axes before them. The new shape
    # must have as many turns.
    turns = product(tensor.shape[: tensor.axis]) * tensor.outer
    outer = turns.divided_by(product(result.shape[: result.axis]))
    if outer is None or result.shape[result.axis].divided_by(outer) is None:
        raise NodeUnproved("reshapes in a way that moves values between rows")
    return replace(result, outer=outer).holding(tensor)
