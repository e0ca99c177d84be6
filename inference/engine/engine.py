"""The one call through which every protocol runs a model."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from inference.engine.cache import Keeper, ModelCache
from inference.engine.load_check.checker import LoadChecker
from inference.engine.loaded_model import Companions
from inference.engine.run_slots import RunSlots
from inference.engine.spec import ModelSpec
from inference.errors import DeviceFull
from inference.system.worker_table import REQUESTS


class Busy(Exception):
    """Work that may be dropped has been."""


class Engine:
    """One for each worker, made after the fork. Safe from any thread."""

    def __init__(self, host: RunSlots, trials: LoadChecker, keeper: Keeper | None = None) -> None:
        self.host = host
        self.cache = ModelCache(host, trials, keeper or Keeper())
        self._warm = self.cache.warm

    def infer(
        self,
        spec: ModelSpec,
        tensors: Mapping[str, Any],
        output_names: Sequence[str],
        deadline: float,
        quick: bool = False,
    ) -> tuple[list[Any], int, int]:
        """Give the outputs, the run's nanoseconds, and its requests (0 if another led it).

        `deadline` is on time.monotonic's clock. `quick` says that inputs of this size have been
        answered in less time than queueing takes.
        """
        model = self._warm.get(spec.key) or self.cache.get(spec, deadline)
        model.last_used = now = time.monotonic()
        if quick and model.may_skip_queue and now < deadline:
            started = time.perf_counter_ns()
            outputs = model.sessions.narrow.run(tensors, output_names)
            return outputs, time.perf_counter_ns() - started, 1
        try:
            job = model.queue(tensors, output_names, deadline)
        except DeviceFull:
            if not self.cache.evict_idle(spec.gpu, but=spec.key):
                raise
            job = model.queue(tensors, output_names, deadline)
        assert job.outputs is not None
        return job.outputs, job.compute_ns, job.batch

    def infer_if_idle(
        self,
        spec: ModelSpec,
        tensors: Mapping[str, Any],
        output_names: Sequence[str],
        deadline: float,
    ) -> tuple[list[Any], int, int]:
        """For work that may be dropped. It loads nothing, takes no turn and uses one thread."""
        model = self._warm.get(spec.key)
        limits = self.host.limits
        if model is None or self.host.board.total(REQUESTS) >= (limits.runs_at_once or limits.cpus):
            raise Busy
        options, started = self.host.begin_run(deadline), time.perf_counter_ns()
        try:
            outputs = model.sessions.narrow.run(tensors, output_names, options)
        finally:
            self.host.end_run(options)
        return outputs, time.perf_counter_ns() - started, 1

    def companions(self, spec: ModelSpec, deadline: float) -> Companions:
        """Loads the model if need be, which also makes sure of its files."""
        return (self._warm.get(spec.key) or self.cache.get(spec, deadline)).companions

    def never_waits(self, spec: ModelSpec) -> bool:
        """Whether a quick `infer` would run at once, with no load, queue or unbounded operator."""
        model = self._warm.get(spec.key)
        return model is not None and model.may_skip_queue
