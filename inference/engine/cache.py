"""The models that are warm in this worker. The database says what is served; this only caches."""

import logging
import threading
import time
from collections.abc import Callable, Container
from concurrent.futures import Future
from contextlib import suppress
from typing import Literal

from inference.engine.backend import Loader
from inference.engine.load_check.checker import LoadChecker
from inference.engine.loaded_model import LoadedModel
from inference.engine.report import LoadReport
from inference.engine.run_slots import RunSlots
from inference.engine.scheduler import Scheduler
from inference.engine.spec import ModelSpec
from inference.errors import DeviceFull, DeviceLost, ServerError, TimedOut, Unavailable
from inference.system.resources import return_free_memory

logger = logging.getLogger(__name__)

RETRY_SECONDS = 5
ROOM_POLL_SECONDS = 0.005

Event = Literal["loaded", "evicted", "failed"]
# This raises a ServerError if a model's files are not as they were stored.
Verify = Callable[[ModelSpec], None]
# This is told of each event, with the reason if that is a failure.
Notice = Callable[[Event, ModelSpec, str], None]


class ModelCache:
    """Owns the loaded models, within the memory budget. It is safe from any thread.

    Each load has a thread of its own. A run holds a reference to its model, so dropping one here
    never disturbs a run.
    """

    def __init__(
        self, slots: RunSlots, checker: LoadChecker, loader: Loader, verify: Verify, notice: Notice
    ) -> None:
        self.warm: dict[str, LoadedModel] = {}
        self.favoured: Container[str] = ()  # the keys that are evicted last
        self._scheduler, self._limits = Scheduler(slots), slots.limits
        self._checker, self._loader = checker, loader
        self._verify, self._notice = verify, notice
        self._lock = threading.Lock()
        self._making_room = threading.Lock()
        self._loading: dict[str, Future[LoadedModel]] = {}
        self._reserved: dict[str, tuple[int | None, int]] = {}  # key -> device, bytes
        self._failures: dict[str, tuple[float, str]] = {}

    def get(self, spec: ModelSpec, deadline: float) -> LoadedModel:
        """Returns the loaded model. It is built once, however many requests want it."""
        with self._lock:
            if model := self.warm.get(spec.key):
                return model
            failed_at, reason = self._failures.get(spec.key, (0, ""))
            if reason and time.monotonic() - failed_at < RETRY_SECONDS:
                raise Unavailable(reason)
            if spec.key not in self._loading:
                self._loading[spec.key] = Future()
                # On its own thread, so that the first caller too can give up at its deadline.
                threading.Thread(target=self._load, args=[spec], name="load", daemon=True).start()
            loading = self._loading[spec.key]
        try:
            return loading.result(max(0, deadline - time.monotonic()))
        except TimeoutError:
            raise TimedOut("the model was still loading at the request's deadline") from None

    def preload(self, spec: ModelSpec) -> None:
        """Loads a model ahead of its first request, if that evicts nothing as favoured as it."""
        if spec.key in self.warm:
            return
        with suppress(ServerError):  # `get` logs the failure, and tells the model's callers.
            report = self._checker.recall(spec)
            kept = self.favoured if spec.key in self.favoured else None
            room = self._share(spec.gpu) - self.used(spec.gpu, kept)
            if self._cost(spec, report) <= room if report else room > 0:
                self.get(spec, time.monotonic() + 2 * self._checker.seconds)

    def failure(self, spec: ModelSpec) -> str:
        return self._failures.get(spec.key, (0, ""))[1]

    def used(self, gpu: int | None, keys: Container[str] | None = None) -> int:
        """Returns the bytes that all models, or those with these keys, take on a device."""
        reserved = self._reserved.copy().items()
        return sum(
            size for key, (at, size) in reserved if at == gpu and (keys is None or key in keys)
        )

    def retain(self, keys: Container[str]) -> None:
        """Unloads the models that are no longer served."""
        with self._lock:
            ended = [self._drop(key) for key in list(self.warm) if key not in keys]
            self._failures = {key: why for key, why in self._failures.items() if key in keys}
        if ended:
            ended.clear()
            return_free_memory()

    def unload_unused(self) -> None:
        """Unloads the models whose preset says that they have been idle for long enough."""
        now = time.monotonic()
        for model in list(self.warm.values()):
            limit = model.spec.options.unload_after_idle
            if limit and now - model.last_used > limit and not model.queue.in_use:
                self._evict(model)

    def evict_idle(self, gpu: int | None, but: str = "") -> bool:
        """Unloads a device's models that are not in use, and says whether there were any."""
        idle = [each for each in self._on(gpu) if each.spec.key != but and not each.queue.in_use]
        for model in idle:
            self._evict(model)
        return bool(idle)

    def _load(self, spec: ModelSpec) -> None:
        try:
            model = self._build(spec)
        except Exception as error:
            expected = isinstance(error, ServerError)
            reason = f"the model failed to load: {error if expected else 'see the log'}"
            logger.error("Content %.12s: %r", spec.digest, reason, exc_info=not expected)
            kind = DeviceLost if isinstance(error, DeviceLost) else Unavailable
            self._notice("failed", spec, reason)
            with self._lock:
                self._reserved.pop(spec.key, None)
                self._failures[spec.key] = (time.monotonic(), reason)
                self._loading.pop(spec.key).set_exception(kind(reason))
        else:
            self._notice("loaded", spec, "")
            with self._lock:
                self.warm[spec.key] = model
                self._failures.pop(spec.key, None)
                self._loading.pop(spec.key).set_result(model)
        return_free_memory()

    def _build(self, spec: ModelSpec) -> LoadedModel:
        self._verify(spec)
        report = self._checker.report(spec)
        self._make_room(spec, self._cost(spec, report))
        try:
            backend = self._loader.load(spec, report, self._checker.folder(spec))
        except DeviceFull:
            if not self.evict_idle(spec.gpu):
                raise
            backend = self._loader.load(spec, report, self._checker.folder(spec))
        return LoadedModel(spec, report, backend, self._scheduler)

    def _make_room(self, spec: ModelSpec, cost: int) -> None:
        with self._making_room:
            while (used := self.used(spec.gpu)) and used + cost > self._share(spec.gpu):
                victim = min(self._on(spec.gpu), key=self._claim_to_stay, default=None)
                if victim:
                    self._evict(victim)
                # Its runs finish first. With no victim, another load has the room for now.
                while victim and victim.queue.in_use:
                    time.sleep(ROOM_POLL_SECONDS)
                if not victim:
                    time.sleep(ROOM_POLL_SECONDS)
            with self._lock:
                self._reserved[spec.key] = (spec.gpu, cost)

    def _claim_to_stay(self, model: LoadedModel) -> tuple[bool, bool, bool, float]:
        keep_warm = model.spec.options.keep_warm
        return keep_warm, model.queue.in_use, model.spec.key in self.favoured, model.last_used

    def _on(self, gpu: int | None) -> list[LoadedModel]:
        return [model for model in list(self.warm.values()) if model.spec.gpu == gpu]

    def _evict(self, model: LoadedModel) -> None:
        with self._lock:
            if self.warm.get(model.spec.key) is not model:
                return
            self._drop(model.spec.key)
        self._notice("evicted", model.spec, "")

    def _drop(self, key: str) -> LoadedModel:
        del self._reserved[key]
        return self.warm.pop(key)

    def _cost(self, spec: ModelSpec, report: LoadReport) -> int:
        if spec.gpu is not None:
            return report.gpu_memory
        return report.memory_per_worker(self._limits.processes)

    def _share(self, gpu: int | None) -> float:
        return self._limits.budget(gpu) / self._limits.workers_on(gpu)
