"""The one call through which every protocol runs a model."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from inference.engine.cache import SessionCache
from inference.engine.host import Host
from inference.engine.spec import ModelSpec
from inference.engine.trials import Trials


class Engine:
    """One for each worker, made after the fork. Safe from any thread."""

    def __init__(self, host: Host, trials: Trials) -> None:
        self.host = host
        self.cache = SessionCache(host, trials)
        self._warm = self.cache.warm

    def infer(
        self,
        spec: ModelSpec,
        tensors: Mapping[str, Any],
        output_names: Sequence[str],
        deadline: float,
        quick: bool = False,
    ) -> tuple[list[Any], int, bool]:
        """Give the outputs, the run's nanoseconds, and whether it was merged into another's.

        `deadline` is on time.monotonic's clock. `quick` says that inputs of this size have been
        answered in less time than queueing takes.
        """
        model = self._warm.get(spec.key) or self.cache.get(spec, deadline)
        model.last_used = now = time.monotonic()
        if quick and model.may_skip_queue and now < deadline:
            started = time.perf_counter_ns()
            outputs = model.sessions.narrow.run(tensors, output_names)
            return outputs, time.perf_counter_ns() - started, False
        job = model.queue(tensors, output_names, deadline)
        assert job.outputs is not None
        return job.outputs, job.compute_ns, job.merged

    def never_waits(self, spec: ModelSpec) -> bool:
        """Whether a quick `infer` would run at once, with no load, queue or unbounded operator."""
        model = self._warm.get(spec.key)
        return model is not None and model.may_skip_queue
