"""Runs models for one process."""

import time
from collections.abc import Callable, Container, Mapping, Sequence
from functools import partial
from pathlib import Path

from inference.engine.backend import Loader, RunResult
from inference.engine.cache import LoadFailure, ModelCache, Notice, Verify
from inference.engine.devices import retry_if_full
from inference.engine.load_check.checker import LoadChecker
from inference.engine.loaded_model import LoadedModel
from inference.engine.run_slots import RunSlots
from inference.engine.spec import ModelSpec
from inference.engine.stacked import StackedResult, run_stacked
from inference.engine.ticket import Ticket
from inference.errors import DeviceUnreachable
from inference.schema.element_types import Array
from inference.schema.signature import Tensors


class Busy(Exception):
    """Work that may be dropped has been."""


class Engine:
    """Owns a process's loaded models and their queues. It is safe from any thread.

    It is made after the fork. Every deadline is on time.monotonic's clock.
    """

    def __init__(
        self,
        slots: RunSlots,
        checker: LoadChecker,
        loader: Loader,
        verify: Verify = lambda spec: None,
        notice: Notice = lambda event, spec, reason: None,
    ) -> None:
        self._slots = slots
        self._loader = loader
        self._cache = ModelCache(slots, checker, loader, verify, notice)
        self._warm = self._cache.warm

    def infer(
        self, spec: ModelSpec, tensors: Tensors, names: Sequence[str], ticket: Ticket
    ) -> RunResult:
        """Loads the model if need be, and waits in its queue."""
        model = self._use(spec, ticket)
        if model.placed.gpu is None:
            return model.run_queued(tensors, names, ticket)
        run = partial(model.run_queued, tensors, names, ticket)
        try:
            return retry_if_full(run, partial(self._cache.make_room_on_gpu, model.placed))
        except DeviceUnreachable as error:  # Its process has ended, and the next has no context.
            self._cache.note_unreachable(model, error)
            raise

    def infer_unqueued(
        self, spec: ModelSpec, tensors: Tensors, names: Sequence[str], ticket: Ticket
    ) -> RunResult:
        """Runs what has had its turn in another process's queue."""
        return self._use(spec, ticket).backend.run(tensors, names, ticket)

    def infer_lightly(
        self, spec: ModelSpec, tensors: Tensors, names: Sequence[str], ticket: Ticket
    ) -> RunResult:
        """Is like `infer_unqueued`, with as little of the device as the run can take."""
        return self._use(spec, ticket).backend.run_lightly(tensors, names, ticket)

    def _use(self, spec: ModelSpec, ticket: Ticket) -> LoadedModel:
        model = self._warm.get(spec.key) or self._cache.get(spec, ticket.deadline)
        model.last_used = time.monotonic()
        return model

    def may_run_inline(self, spec: ModelSpec) -> bool:
        """Says whether `infer_inline` would meet no load, queue or operator of unbounded cost."""
        model = self._warm.get(spec.key)
        return model is not None and model.may_run_inline

    def infer_inline(
        self, spec: ModelSpec, tensors: Tensors, names: Sequence[str], ticket: Ticket
    ) -> RunResult:
        """Skips the queue, unless the model has been unloaded or the deadline has passed."""
        model, now = self._warm.get(spec.key), time.monotonic()
        if model is None or now >= ticket.deadline:
            return self.infer(spec, tensors, names, ticket)
        model.last_used, started = now, time.perf_counter_ns()
        outputs = model.backend.run_inline(tensors, names)
        return outputs, time.perf_counter_ns() - started, 1

    def infer_stacked(
        self, spec: ModelSpec, stacked: Mapping[str, Array], names: Sequence[str]
    ) -> StackedResult:
        """Is `infer_inline` for several requests. It raises KeyError if the model is not warm."""
        model = self._warm[spec.key]
        model.last_used = time.monotonic()
        return run_stacked(model, stacked, names)

    def infer_if_idle(
        self, spec: ModelSpec, tensors: Tensors, names: Sequence[str], ticket: Ticket
    ) -> RunResult:
        """Runs work that may be dropped. It raises Busy where `infer` would load or wait."""
        model = self._warm.get(spec.key)
        if model is None or not self._slots.has_spare_time():
            raise Busy
        return model.backend.run_lightly(tensors, names, ticket)

    def companion[Companion](
        self, spec: ModelSpec, path: Path, load: Callable[[Path], Companion], deadline: float
    ) -> Companion:
        """Loads the model if need be, which also makes sure of its files."""
        model = self._warm.get(spec.key) or self._cache.get(spec, deadline)
        companion, size = model.companion(path, load)
        if size:
            self._cache.add_cost(model, size)
        return companion

    def refuse_waiting(self, spec: ModelSpec, reason: str) -> None:
        if model := self._warm.get(spec.key):
            model.queue.refuse_waiting(reason)

    def is_warm(self, spec: ModelSpec) -> bool:
        return spec.key in self._warm

    def is_on_gpu(self, spec: ModelSpec) -> bool:
        model = self._warm.get(spec.key)
        return (model.placed if model else spec).gpu is not None

    def warm_keys(self) -> set[str]:
        return set(self._warm)

    def load_failure(self, spec: ModelSpec) -> str:
        """Returns why its last load failed, or ""."""
        return self._cache.failure(spec)

    def unreachable(self) -> list[LoadFailure]:
        """Lists the loads that have failed because their GPU cannot be reached at all."""
        return self._cache.unreachable()

    def memory_used(self) -> int:
        return self._cache.used()

    def load(self, spec: ModelSpec, deadline: float) -> None:
        self._cache.get(spec, deadline)

    def preload(self, spec: ModelSpec) -> None:
        self._cache.preload(spec)

    def favour(self, keys: Container[str]) -> None:
        """Sets the keys of the models that are evicted last."""
        self._cache.favoured = keys

    def retain(self, keys: Container[str]) -> None:
        """Unloads every other model."""
        self._cache.retain(keys)

    def unload_unused(self) -> None:
        self._cache.unload_unused()

    def evict_idle(self) -> bool:
        return self._cache.evict_idle()

    def trim_memory(self) -> None:
        self._loader.trim_memory()
