"""Joins requests along their first axis, and splits the answers again."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from itertools import accumulate, pairwise, repeat
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np

from inference.schema.element_types import Array
from inference.schema.signature import Signature, Tensors

# This runs a model on some inputs, and returns the outputs that have these names.
type RunModel = Callable[[Tensors, Sequence[str]], list[Any]]
# This says whether padding from and to these widths changes no answer. It may run the model to see.
type MayPad = Callable[[Collection[int], RunModel], bool]

_shape_of = attrgetter("shape")
_after_rows = itemgetter(slice(1, None))


class MaskedInputs(dict[str, Any]):
    """A task's inputs, which are matrices of one shape, and of which one is a mask.

    They may be merged with wider ones by adding columns of zeros, where `may_pad` allows that.
    """

    def __init__(self, tensors: Mapping[str, Array], may_pad: MayPad) -> None:
        super().__init__(tensors)
        self.may_pad = may_pad
        self.width: int = next(iter(tensors.values())).shape[1]

    def __reduce__(self) -> tuple[Any, ...]:
        """A model's own process is sent just the tensors, as the check belongs to this one."""
        return dict, (dict(self),)


def count_elements(tensors: Tensors) -> int:
    return sum(map(getattr, tensors.values(), repeat("size"), repeat(1)))


def widen(tensors: Mapping[str, Any], width: int) -> dict[str, Any]:
    widened = {}
    for name, matrix in tensors.items():
        widened[name] = np.zeros((len(matrix), width), matrix.dtype)
        widened[name][:, : matrix.shape[1]] = matrix
    return widened


def unpad(output: Any, width: int) -> Any:
    """An output of rank 3 has a vector for each column of the inputs, and any other has not."""
    return output[:, :width] if output.ndim == 3 else output


def rows_and_kind(tensors: Tensors, signature: Signature) -> tuple[int, Hashable]:
    """Returns a request's rows, and what another must share to be merged with it, if any may."""
    if tensors.keys() != signature.required_inputs:
        return 0, None
    try:
        shapes = list(map(_shape_of, map(tensors.__getitem__, signature.required_inputs)))
    except AttributeError:  # A map or a sequence has no shape.
        return 0, None
    distinct = set(shapes)  # A table has hundreds of inputs, but only one shape.
    if any(not shape or 0 in shape for shape in distinct):
        return 0, None
    rows = {shape[0] for shape in distinct}
    if len(rows) != 1 or not _named_axes_agree(tensors, signature):
        return 0, None
    return rows.pop(), tuple(map(_after_rows, shapes))


def _named_axes_agree(tensors: Mapping[str, Any], signature: Signature) -> bool:
    sizes: dict[str, tuple[int, ...]] = {}
    for axis_name, name, axis in signature.shared_axes:
        if name in tensors:
            size = tensors[name].shape[axis : axis + 1]
            if sizes.setdefault(axis_name, size) != size:
                return False
    return True


def join(requests: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {name: np.concatenate([each[name] for each in requests]) for name in requests[0]}


def split(outputs: Sequence[Any], rows: Sequence[int]) -> list[list[Any]] | None:
    """Returns each request's outputs, or None if some output does not have one entry a row."""
    if any(not getattr(output, "ndim", 1) or len(output) != sum(rows) for output in outputs):
        return None
    bounds = pairwise(accumulate(rows, initial=0))
    return [[output[start:end] for output in outputs] for start, end in bounds]
