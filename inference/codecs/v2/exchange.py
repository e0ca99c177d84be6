"""An inference of the Open Inference Protocol, apart from how it is encoded."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple, Self

from inference.codecs.exchange import Runs, Target, TensorExchange
from inference.codecs.json.budget import memory_of
from inference.codecs.json.writer import memory_to_dump
from inference.codecs.v2 import rules
from inference.codecs.v2.classification import top_classes
from inference.errors import BadRequest, blaming
from inference.schema.element_types import Array
from inference.wording import quote

BYTES_A_CLASS = 256


class Wanted(NamedTuple):
    binary: bool
    classes: int


WHOLE = Wanted(False, 0), Wanted(True, 0)


class V2Tensors(TensorExchange):
    """A subclass decodes `tensors` against `signature`, and then calls `choose_outputs`."""

    def __init__(self, target: Target) -> None:
        self._target, self._view = target, target.view
        self.signature = self._view.signature

    def schedule(self, timeout_microseconds: int, priority: int) -> list[str]:
        """Takes the request's parameters, or 0 for each. Returns those that have no effect."""
        self.priority = priority or self.priority
        seconds, queue = timeout_microseconds / 1e6 or None, self._target.queue_policy
        if policy := queue and queue.policy_of(priority):
            self.queue_timeout = seconds
            return ["parameters.timeout"] if seconds and not policy.allows_override else []
        self.timeout = seconds
        return []

    def choose_outputs(self, wanted: Mapping[str, Wanted], binary: bool) -> None:
        """With none wanted, the request gets them all."""
        signature = self.signature
        self.output_names = list(wanted) or self._view.output_names
        self._wanted = list(wanted.values()) or [WHOLE[binary]] * len(self.output_names)
        for name in self.output_names:
            port = signature.outputs.get(name) or rules.find_port(
                name, signature.outputs, "output", ()
            )
            if not port.fits_v2:
                raise rules.inexpressible_output(port, signature)
            if wanted and wanted[name].classes and port.element.kind in ("string", "boolean"):
                raise BadRequest(
                    f"output {quote(name)}: classification needs numbers, and it is "
                    f"{port.describe()}"
                )

    def run(self, runs: Runs) -> list[Any]:
        return self._view.run(runs.run, self.tensors, self.output_names)

    def results(self, outputs: Sequence[Any]) -> Iterator[tuple[str, Array, bool]]:
        """Yields each output's name, what is to be sent of it, and whether that is in binary."""
        target = self._target
        for name, array, (binary, classes) in zip(self.output_names, outputs, self._wanted):  # noqa: B905
            if array is None:
                continue  # An optional output that the model left out.
            if classes:
                by_row = target.batch_input is not None or self._view.max_batch_size > 0
                with blaming(f"output {quote(name)}"):
                    array = top_classes(array, classes, by_row, target.labels(name))
            yield name, array, binary

    def for_shadow(self, shadow: Target) -> Self:
        repeated = copy(self)
        repeated._view = shadow.view
        return repeated

    def cost_key(self) -> Hashable:
        return super().cost_key(), *self.output_names, *self._wanted

    def memory_to_encode(self, outputs: Sequence[Any]) -> int:
        pairs = zip(outputs, self._wanted, strict=True)
        present = ((array, wanted) for array, wanted in pairs if array is not None and array.size)
        return sum(_memory_to_write(array, wanted) for array, wanted in present)


def _memory_to_write(array: Array, wanted: Wanted) -> int:
    if wanted.classes:  # They are sorted as float64, and each that is kept becomes a string.
        rows = len(array) if array.ndim > 1 else 1
        return 32 * array.size + BYTES_A_CLASS * min(array.size, rows * wanted.classes)
    return memory_of(array) if wanted.binary else memory_to_dump(array)
