"""Runs a model for one request, as often as its exchange asks."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from inference.catalogue.served_version import ServedVersion
from inference.engine.backend import RunResult
from inference.engine.engine import Engine
from inference.engine.spec import ModelSpec
from inference.engine.ticket import Ticket
from inference.errors import ServerError
from inference.monitoring.tracing.spans import Span
from inference.schema.signature import Tensors

Infer = Callable[[ModelSpec, Tensors, Sequence[str], Ticket], RunResult]  # a method of the engine


def traced(infer: Infer, parent: Span, is_queued: bool) -> Infer:
    """Returns a function that also adds a span for each run, and one for the wait before it."""

    def run(spec: ModelSpec, tensors: Tensors, names: Sequence[str], ticket: Ticket) -> RunResult:
        started = time.perf_counter_ns()
        try:
            _, compute, batch = result = infer(spec, tensors, names, ticket)
        except ServerError as error:  # The engine does not say how long a failed run has waited.
            parent.add("run", started, time.perf_counter_ns()).note(error)
            raise
        ended = time.perf_counter_ns()
        began = max(started, ended - compute)
        if is_queued:
            parent.add("queue", started, began)
        parent.add_run(began if is_queued else started, ended, batch)
        return result

    return run


class TimedRuns:
    """Adds up the nanoseconds of one request's runs. Only that request's thread may use it."""

    __slots__ = ("_engine", "_infer", "_served", "_ticket", "batch", "compute_ns", "queue_ns")

    def __init__(self, engine: Engine, infer: Infer, served: ServedVersion, ticket: Ticket) -> None:
        self._engine = engine
        self._infer = infer
        self._served = served
        self._ticket = ticket
        self.queue_ns = self.compute_ns = 0
        self.batch = 0  # the requests in the last run, or 0 if this request has led none

    @property
    def deadline(self) -> float:
        return self._ticket.deadline

    @property
    def on_gpu(self) -> bool:
        return any(self._engine.is_on_gpu(each.spec) for each in self._served.models)

    def run(self, tensors: Tensors, names: Sequence[str]) -> list[Any]:
        served, started = self._served, time.perf_counter_ns()
        outputs, compute, self.batch = self._infer(served.spec, tensors, names, self._ticket)
        self.compute_ns += compute
        self.queue_ns += time.perf_counter_ns() - started - compute
        if served.signature.output_shapes:
            served.signature.check_outputs(names, outputs)
        return outputs

    def companion[Companion](self, name: str, load: Callable[[Path], Companion]) -> Companion:
        """A pipeline is never loaded, so its companions stay as long as its first model."""
        served = self._served
        return self._engine.companion(
            served.models[0].spec, served.path_of(name), load, self.deadline
        )
