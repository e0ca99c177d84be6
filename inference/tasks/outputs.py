"""Checks and choices that several tasks make about a model's inputs and outputs."""

from collections.abc import Callable, Sequence

import numpy as np

from inference.errors import BadRequest
from inference.schema.element_types import Array
from inference.schema.option_kinds import refusal
from inference.schema.signature import Port, Signature
from inference.wording import quote_all, suggestion


def check_rows(port: Port) -> None:
    assert port.sizes
    if port.sizes[0] > 1:
        raise BadRequest(f"{port.label} ({port.describe()}) must take 1 row, or any number")


def choose_output(
    signature: Signature, stated: str | None, fits: Callable[[Port], bool], usual: Sequence[str]
) -> Port | None:
    """Returns the stated output, or one with a usual name, or else the only one that fits."""
    if stated and stated not in signature.outputs:
        raise BadRequest(f"there is no such output; {suggestion(stated, signature.outputs)}")
    fitting = {
        name: port for name, port in signature.outputs.items() if port.is_floats and fits(port)
    }
    if stated and stated not in fitting:
        others = f"; these have: {quote_all(fitting)}" if fitting else ""
        raise BadRequest(f"the stated output does not have the right type and rank{others}")
    named = next((fitting[name] for name in (stated, *usual) if name in fitting), None)
    return named or (next(iter(fitting.values())) if len(fitting) == 1 else None)


def check_embeddings(rows: Array, item: str) -> None:
    """`item` names one of the request's items, with {} for its number."""
    is_finite = np.isfinite(rows)
    if not is_finite.all():
        at = int(is_finite.reshape(len(rows) if rows.ndim else 1, -1).all(axis=1).argmin())
        raise BadRequest(f"{item.format(at)}: the model's embedding has NaN or an infinity")


def keep_dimensions(rows: Array, dimensions: int | None) -> Array:
    """Cuts each embedding to a request's `dimensions`, if it has that."""
    if dimensions and dimensions > rows.shape[1]:
        raise refusal("dimensions", f"at most the model's {rows.shape[1]}", dimensions)
    return np.ascontiguousarray(rows[:, : dimensions or None])
