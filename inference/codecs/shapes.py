"""Checks a request's tensors against the model's signature."""

import math
from collections.abc import Collection, Container, Iterable, Sequence
from itertools import islice

from inference.errors import BadRequest, WrongInputs
from inference.schema.signature import Port, Signature, Tensor, Tensors
from inference.wording import LONGEST_LIST, nearest, plural, quote, quote_all


def check_shape(shape: Sequence[int], port: Port) -> None:
    sizes = port.sizes
    if sizes is None:
        return
    if len(shape) != len(sizes):
        got = f"the shape {list(shape)}" if shape else "a single value, not in an array"
        raise BadRequest(
            f"{port.label}: expected {port.describe()}, of rank {len(sizes)}, got {got}"
        )
    for axis, size in port.fixed_axes:
        if shape[axis] != size:
            raise BadRequest(
                f"{port.label}, axis {axis}: expected size {size}, got {shape[axis]} "
                f"(the shape {list(shape)} against {port.describe()})"
            )


def only_filling(count: int, sizes: Sequence[int]) -> list[int] | None:
    """Returns the shape that `count` values make, if they fill `sizes` in exactly one way."""
    fixed = math.prod(size for size in sizes if size >= 0)
    dynamic = sizes.count(-1)
    if count == fixed and (count or not dynamic):
        return [abs(size) for size in sizes]
    if dynamic == 1 and fixed and count % fixed == 0:
        return [count // fixed if size < 0 else size for size in sizes]
    return None


def fit_nested(array: Tensor, port: Port) -> Tensor:
    """Fits an array for a protocol that has only nesting to say what the shape is."""
    sizes = port.sizes
    if sizes is not None and array.ndim != len(sizes) and array.ndim:
        if array.ndim == 1 and (shape := only_filling(array.size, sizes)) is not None:
            return array.reshape(shape)
        if not array.size and array.ndim < len(sizes):
            # Nothing can be written inside an empty array, so the inner sizes are the declared.
            array = array.reshape([*array.shape, *(max(size, 0) for size in sizes[array.ndim :])])
        elif array.ndim == 1 and sizes:
            raise BadRequest(
                f"{port.label}: a flat array of {array.size} does not fill {port.describe()} in "
                "exactly one way; send nested arrays of that shape"
            )
    check_shape(array.shape, port)
    return array


def check_together(tensors: Tensors, signature: Signature, sent: Iterable[str]) -> None:
    """Checks that no input is missing, and that all agree on the axes that they share."""
    if not tensors.keys() >= signature.required_inputs:
        kind = BadRequest if tensors else WrongInputs
        raise kind(f"missing {describe_missing('input', tensors, signature, sent)}")
    if signature.shared_axes:
        # The runtime would broadcast, and so run a mask of the wrong length without complaint.
        first: dict[str, tuple[int, str]] = {}
        for axis_name, name, axis in signature.shared_axes:
            if name in tensors:
                size = tensors[name].shape[axis]  # type: ignore[union-attr]
                expected, other = first.setdefault(axis_name, (size, name))
                if size != expected:
                    raise BadRequest(
                        f"input {quote(name)}, axis {axis} ({quote(axis_name)}): expected size "
                        f"{expected} as in input {quote(other)}, got {size}"
                    )


def check_step_inputs(tensors: Tensors, signature: Signature) -> None:
    """Holds what a pipeline passes to a model to the rules that a caller's request must meet."""
    for name, value in tensors.items():
        port = signature.inputs[name]
        if port.container == "tensor":
            check_shape(value.shape, port)  # type: ignore[union-attr]
    check_together(tensors, signature, ())


def check_unknown_keys(
    unknown: Collection[str], tensors: Container[str], signature: Signature, where: str
) -> None:
    """Refuses them if an optional input was left out, since one of them may be meant for it."""
    left_out = [name for name in signature.inputs if name not in tensors]
    if not (unknown and left_out):
        return
    for key in islice(unknown, LONGEST_LIST):
        if near := nearest(key, left_out):
            raise BadRequest(
                f"{where}: unknown key {quote(key)}; did you mean the input {quote(near)}?"
            )
    raise BadRequest(
        f"{where}: unknown key {quote(next(iter(unknown)))}. Remove it, or send each optional "
        f"input: {quote_all(left_out)}"
    )


def describe_missing(
    noun: str, present: Container[str], signature: Signature, sent: Iterable[str]
) -> str:
    strangers = list(islice((key for key in sent if key not in signature.inputs), LONGEST_LIST))
    missing = [
        port for port in signature.inputs.values() if port.required and port.name not in present
    ]
    described = []
    for index, port in enumerate(missing):
        near = nearest(port.name, strangers) if index < LONGEST_LIST else None
        hint = f"; the request has {quote(near)}" if near else ""
        described.append(f"{quote(port.name)} ({port.describe()}{hint})")
    return f"{plural(noun, len(missing))}: {', '.join(described)}"
