"""Lines up the axes of several tensors, as broadcasting and matrix products do."""

from collections.abc import Hashable, Sequence

from inference.engine.batching.errors import MISALIGNED, MIXES_ROWS, NodeUnproved
from inference.engine.batching.sizes import ONE, Size, broadcast_size
from inference.engine.batching.values import Tensor

Labels = Sequence[Hashable]


def align(operands: Sequence[tuple[Tensor, Labels]], output: Labels) -> Tensor:
    """Follows an Einstein summation, which matches axes with one label and sums over others."""
    by_row = [(each, each.axis, labels) for each, labels in operands if each.axis is not None]
    lengths: dict[Hashable, Size] = {}
    batch_label = None
    if by_row:
        first, batch_axis, labels = by_row[0]
        batch_label = labels[batch_axis]
        lengths[batch_label] = first.shape[batch_axis]
        if batch_label not in output:
            raise NodeUnproved(MIXES_ROWS)

    for tensor, labels in operands:
        for axis, (label, length) in enumerate(zip(labels, tensor.shape, strict=True)):
            if label != batch_label and axis != tensor.axis:
                lengths[label] = broadcast_size(lengths.get(label, ONE), length)
            elif label == batch_label and axis == tensor.axis:
                first.require_aligned(tensor, axis)
            elif length != 1:
                # This is so even for a length that could match, since one row alone would be
                # broadcast along it.
                raise NodeUnproved(MISALIGNED)

    shape = tuple(lengths[label] for label in output)
    return Tensor(shape, output.index(batch_label), first.outer) if by_row else Tensor(shape)


def from_the_end(rank: int) -> list[Hashable]:
    """Labels that match axes as broadcasting does."""
    return list(range(-rank, 0))


def broadcast(*tensors: Tensor) -> Tensor:
    output = from_the_end(max(each.rank for each in tensors))
    return align([(each, from_the_end(each.rank)) for each in tensors], output)
