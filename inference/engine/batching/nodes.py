"""A node as its rule sees it, and the form of a rule."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onnx import AttributeProto, GraphProto, helper

from inference.engine.batching.errors import USES_ROW_COUNT, USES_ROW_PLACE, NodeUnproved
from inference.engine.batching.sizes import Size, size
from inference.engine.batching.values import PaddedTokens, RowCoordinates, Tensor, Value, items_of

STANDARD, ML, MICROSOFT = "", "ai.onnx.ml", "com.microsoft"


@dataclass(frozen=True)
class Node:
    """Each way to read an input refuses the values that a rule which reads it so cannot handle."""

    operator: str
    opset: int
    inputs: Sequence[Value | None]
    output_names: Sequence[str]
    attributes: Mapping[str, AttributeProto]
    folder: Path
    run_subgraph: Callable[[GraphProto, Sequence[Value]], list[Value]]

    def attribute(self, name: str, default: Any = None) -> Any:
        if name not in self.attributes:
            return default
        return helper.get_attribute_value(self.attributes[name])

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def given(self, start: int = 0) -> list[int]:
        """Returns the indices of the inputs that are present, from `start` on."""
        return [index for index in range(start, len(self.inputs)) if self.has(index)]

    def raw(self, index: int) -> Tensor:
        """Returns an input whose elements may depend on the number of rows, or on a row's place."""
        return as_tensor(self.inputs[index] if self.has(index) else None)

    def tensor(self, index: int) -> Tensor:
        """Returns an input that is shared, or whose part for a row depends on that row alone."""
        return as_plain(self.raw(index))

    def shared(self, index: int) -> Tensor:
        """Returns an input that applies to all rows, such as weights."""
        tensor = self.tensor(index)
        if tensor.axis is not None:
            raise NodeUnproved("takes a parameter for the whole batch from the requests' values")
        return tensor

    def require_shared(self, start: int) -> None:
        for index in self.given(start):
            self.shared(index)

    def batch_first(self, index: int, least_rank: int = 2) -> Tensor:
        """Returns an input of an operator that may mix values along every axis but the first."""
        tensor = self.tensor(index)
        if tensor.rank < least_rank:
            raise NodeUnproved("has an input with too few axes, and may read a batch as one row")
        tensor.require_apart(range(1, tensor.rank))
        return tensor

    def sizes(self, index: int, attribute: str = "") -> list[Size]:
        """Integers that may count the rows. Older opsets have some of them as an attribute."""
        if attribute in self.attributes:
            return [size(number) for number in self.attribute(attribute)]
        if not self.has(index):
            return []
        tensor = self.raw(index)
        if tensor.axis is not None:
            raise NodeUnproved("takes a shape or an axis from the requests' values")
        items = items_of(tensor)
        if items is None:
            raise NodeUnproved("takes a list of sizes whose length is not known")
        return list(items.flat)

    def shared_sizes(self, index: int, attribute: str = "") -> list[Size]:
        sizes = self.sizes(index, attribute)
        if any(each.counts_rows for each in sizes):
            raise NodeUnproved(USES_ROW_COUNT)
        return sizes

    def numbers(self, index: int, attribute: str = "") -> list[int]:
        sizes = self.shared_sizes(index, attribute)
        numbers = [each.number for each in sizes if each.number is not None]
        if len(numbers) != len(sizes):
            raise NodeUnproved("takes an axis or a setting that is not a constant")
        return numbers


def as_tensor(value: Value | None) -> Tensor:
    if isinstance(value, PaddedTokens):
        raise NodeUnproved("uses tokens that are padded to the longest text in the batch")
    if isinstance(value, RowCoordinates):
        raise NodeUnproved(USES_ROW_PLACE)
    if not isinstance(value, Tensor):
        raise NodeUnproved("lacks a tensor that its rule expects")
    return value


def as_plain(value: Value | None) -> Tensor:
    tensor = as_tensor(value)
    if tensor.counts_rows:
        raise NodeUnproved(USES_ROW_COUNT)
    if tensor.row_step != 0:
        raise NodeUnproved(USES_ROW_PLACE)
    return tensor


type Infer = Callable[[Node], Value | Sequence[Value]]


@dataclass(frozen=True)
class Rule:
    """Describes the outputs of some operators, or raises NodeUnproved.

    `infer` may leave out later outputs, and a model that uses one of those is unproved.
    """

    operators: str  # names, separated by spaces
    infer: Infer
    attributes: str = ""  # those that `infer` accounts for, separated by spaces
    domain: str = STANDARD
    # Microsoft's operators gain inputs without a new opset, so their rules say how many they know.
    inputs: int | None = None
