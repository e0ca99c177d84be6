"""What an adapter is given, and what it gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from inference.errors import BadRequest
from inference.schema.element_types import Array
from inference.schema.signature import Port, Signature
from inference.wording import quote_all, suggestion

Infer = Callable[[Mapping[str, Any], Sequence[str]], list[Any]]


@dataclass(frozen=True)
class Target:
    """The version that a request has gone to."""

    name: str  # MODEL:VERSION
    signature: Signature
    settings: Mapping[str, Any]
    on_gpu: bool
    is_proved: bool  # that the model keeps the rows of one run apart
    deadline: float  # on time.monotonic's clock
    memory_limit: int | None  # for the reply
    labels: Callable[[str], Sequence[str]]  # of an output
    # `kept(file, load)` gives `load(its path)`, and keeps that while the model is warm.
    kept: Callable[[str, Callable[..., Any]], Any]

    def takes_one_row(self, name: str) -> bool:
        """Says whether each item needs a run of its own, lest its answer depend on the others."""
        return not self.is_proved or not self.signature.inputs[name].has_batch_axis


class Adapted(Protocol):
    """A request that may take several runs. Its first output has a row for each of its items."""

    count: int

    def run(self, infer: Infer) -> list[Any]: ...

    def encode(self, outputs: Sequence[Any]) -> bytes: ...


def check_rows(port: Port) -> None:
    assert port.sizes
    if port.sizes[0] > 1:
        raise BadRequest(f"{port.label} ({port.describe()}) must take 1 row, or any number")


def choose_output(
    signature: Signature, stated: str | None, fits: Callable[[Port], bool], usual: Sequence[str]
) -> Port | None:
    """The stated output, or one with a usual name, or else the only one that fits."""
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
