"""The models that are warm in this worker. The database says what is served; this only caches."""

import logging
import threading
import time
from collections.abc import Container
from concurrent.futures import Future
from contextlib import suppress

from inference.engine.host import Host
from inference.engine.loaded import LoadedModel
from inference.engine.report import Report
from inference.engine.resources import return_free_memory
from inference.engine.spec import ModelSpec
from inference.engine.trials import Trials
from inference.errors import ServerError, TimedOut, Unavailable

logger = logging.getLogger(__name__)

RETRY_SECONDS = 5
GPU_BUDGET_SHARE = 0.7  # The rest is for CUDA's contexts and the runs' own tensors.


class SessionCache:
    """A run holds a reference to its model, so dropping one here never disturbs a run."""

    def __init__(self, host: Host, trials: Trials) -> None:
        self.warm: dict[str, LoadedModel] = {}
        self._host = host
        self._trials = trials
        self._lock = threading.Lock()
        self._loading: dict[str, Future[LoadedModel]] = {}
        self._reserved: dict[str, tuple[int | None, int]] = {}  # key -> device, bytes
        self._failures: dict[str, tuple[float, str]] = {}

    def get(self, spec: ModelSpec, deadline: float) -> LoadedModel:
        """The loaded model. It is built once, however many requests want it."""
        with self._lock:
            if model := self.warm.get(spec.key):
                return model
            failed_at, reason = self._failures.get(spec.key, (0, ""))
            if reason and time.monotonic() - failed_at < RETRY_SECONDS:
                raise Unavailable(reason)
            if spec.key not in self._loading:
                self._loading[spec.key] = Future()
                # On its own thread, so that the first caller too can give up at its deadline.
                threading.Thread(target=self._load, args=[spec], name="load").start()
            loading = self._loading[spec.key]
        try:
            return loading.result(max(0, deadline - time.monotonic()))
        except TimeoutError:
            raise TimedOut("the model was still loading at the request's deadline") from None

    def preload(self, spec: ModelSpec) -> None:
        """Load a model ahead of its first request, if that evicts nothing."""
        if spec.key in self.warm:
            return
        with suppress(ServerError):  # `get` logs the failure, and tells the model's callers.
            report = self._trials.recall(spec)
            with self._lock:
                fits = not report or self._cost(spec, report) <= self._free(spec.gpu)
            if fits:
                self.get(spec, time.monotonic() + 2 * self._trials.seconds)

    def failure(self, spec: ModelSpec) -> str:
        return self._failures.get(spec.key, (0, ""))[1]

    def retain(self, keys: Container[str]) -> None:
        """Unload the models that are no longer served."""
        with self._lock:
            ended = [self._drop(key) for key in list(self.warm) if key not in keys]
            self._failures = {key: why for key, why in self._failures.items() if key in keys}
        if ended:
            ended.clear()
            return_free_memory()

    def _load(self, spec: ModelSpec) -> None:
        try:
            report = self._trials.report(spec)
            self._make_room(spec, self._cost(spec, report))
            model = LoadedModel(spec, report, self._trials.folder(spec), self._host)
        except Exception as error:
            expected = isinstance(error, ServerError)
            reason = f"the model failed to load: {error if expected else 'see the log'}"
            logger.error("Content %.12s: %r", spec.digest, reason, exc_info=not expected)
            with self._lock:
                self._reserved.pop(spec.key, None)
                self._failures[spec.key] = (time.monotonic(), reason)
                self._loading.pop(spec.key).set_exception(Unavailable(reason))
        else:
            with self._lock:
                self.warm[spec.key] = model
                self._failures.pop(spec.key, None)
                self._loading.pop(spec.key).set_result(model)
        return_free_memory()

    def _make_room(self, spec: ModelSpec, cost: int) -> None:
        with self._lock:
            idle = sorted(
                (model.last_used, key)
                for key, model in self.warm.items()
                if model.gpu == spec.gpu and not model.lane.in_use
            )
            free = self._free(spec.gpu)
            for _, key in idle:
                if free >= cost:
                    break
                free += self._reserved[key][1]
                self._drop(key)
            self._reserved[spec.key] = (spec.gpu, cost)

    def _drop(self, key: str) -> LoadedModel:
        del self._reserved[key]
        return self.warm.pop(key)

    def _cost(self, spec: ModelSpec, report: Report) -> int:
        if spec.gpu is not None:
            return report.gpu_memory
        return report.memory_per_worker(self._host.limits.processes)

    def _free(self, gpu: int | None) -> float:
        limits = self._host.limits
        budget = limits.memory_budget if gpu is None else limits.gpu_memory[gpu] * GPU_BUDGET_SHARE
        sharing = (
            limits.processes if gpu is None else -(-limits.processes // len(limits.gpu_memory))
        )
        return budget / sharing - sum(size for at, size in self._reserved.values() if at == gpu)
