"""The runs of one request that takes several."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from inference.catalogue.served_version import ServedVersion


class Runs:
    """Calls one of the engine's `infer` methods, and adds up the nanoseconds."""

    def __init__(
        self,
        infer: Callable[..., tuple[list[Any], int, int]],
        flight: memoryview,
        served: ServedVersion,
    ) -> None:
        self._infer, self._flight, self._session = infer, flight, served.counter_id
        self.queue = self.compute = 0
        self.batch = 1  # of the last run

    def __call__(self, tensors: Mapping[str, Any], names: Sequence[str]) -> list[Any]:
        started = time.perf_counter_ns()
        self._flight[0] = self._session
        try:
            outputs, compute, self.batch = self._infer(tensors, names)
        finally:
            self._flight[0] = 0
        self.compute += compute
        self.queue += time.perf_counter_ns() - started - compute
        return outputs
