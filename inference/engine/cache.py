"""The models that are warm in this process. The database says what is served; this only caches."""

import gc
import logging
import threading
import time
import weakref
from collections.abc import Callable, Container
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from functools import partial
from typing import Literal, NamedTuple

from inference.engine.backend import Loader
from inference.engine.budget import Budget, GpuBudget, WorkerBudget
from inference.engine.devices import retry_if_full
from inference.engine.load_check.checker import LoadChecker
from inference.engine.loaded_model import LoadedModel
from inference.engine.run_slots import RunSlots
from inference.engine.scheduler import Scheduler
from inference.engine.spec import ModelSpec
from inference.engine.ticket import Ticket
from inference.engine.warmup import has_warmup, warm_up
from inference.errors import (
    DeviceFull,
    DeviceLost,
    DeviceUnreachable,
    ServerError,
    TimedOut,
    Unavailable,
)
from inference.system.resources import return_free_memory

logger = logging.getLogger(__name__)

RETRY_SECONDS = 5
ROOM_POLL_SECONDS = 0.005
FREEING_SECONDS = 1

Event = Literal["loaded", "evicted", "failed"]
# This raises a ServerError if a model's files are not as they were stored.
Verify = Callable[[ModelSpec], None]
# This is told of each event, with the reason if that is a failure.
Notice = Callable[[Event, ModelSpec, str], None]


class LoadFailure(NamedTuple):
    spec: ModelSpec
    at: float
    kind: type[Unavailable]
    reason: str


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
        self._reserved: dict[str, int] = {}  # by key, in bytes of the budget
        self._failures: dict[str, LoadFailure] = {}
        gpu = self._limits.held_gpu
        self._budget: Budget = (
            WorkerBudget(self._limits) if gpu is None else GpuBudget(self._limits, gpu)
        )
        # A GPU's room is measured, and so a load must be over before the next one looks at it.
        self._one_load = nullcontext() if gpu is None else threading.Lock()

    def get(self, spec: ModelSpec, deadline: float) -> LoadedModel:
        """Returns the loaded model. It is built once, however many requests want it."""
        with self._lock:
            if model := self.warm.get(spec.key):
                return model
            failure = self._failures.get(spec.key)
            if failure and time.monotonic() - failure.at < RETRY_SECONDS:
                raise failure.kind(failure.reason)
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
        if spec.key not in self.warm and self._has_room_for(spec):
            with suppress(ServerError):  # `get` logs the failure, and tells the model's callers.
                self.get(spec, time.monotonic() + 2 * self._checker.seconds)

    def _has_room_for(self, spec: ModelSpec) -> bool:
        is_favoured = spec.key in self.favoured
        placed, report = self._checker.recall_placed(spec)
        if placed.gpu is None:
            budget, counted = self._budget, self.used(self.favoured if is_favoured else None)
        elif (is_favoured and not spec.own_process) or not self._has_model_on(placed.gpu):
            return True  # Only a load finds out whether the GPU can be reached.
        else:
            budget, counted = GpuBudget(self._limits, placed.gpu), 0
        return (budget.cost(placed, report) if report else 1) <= budget.room(counted)

    def _has_model_on(self, gpu: int | None) -> bool:
        return any(model.placed.gpu == gpu for model in list(self.warm.values()))

    def failure(self, spec: ModelSpec) -> str:
        failure = self._failures.get(spec.key)
        return failure.reason if failure else ""

    def unreachable(self) -> list[LoadFailure]:
        """Lists the failures of models whose GPU has no model at all, as it cannot be reached."""
        return [
            failure
            for failure in list(self._failures.values())
            if failure.kind is DeviceUnreachable and not self._has_model_on(failure.spec.gpu)
        ]

    def note_unreachable(self, model: LoadedModel, error: DeviceUnreachable) -> None:
        """Takes a run's failure to load its model again as a load that has failed."""
        if self._evict(model):
            self._note_failure(model.spec, error)

    def used(self, keys: Container[str] | None = None) -> int:
        """Returns the bytes of the budget that all models, or those with these keys, take."""
        reserved = self._reserved.copy().items()
        return sum(size for key, size in reserved if keys is None or key in keys)

    def add_cost(self, model: LoadedModel, size: int) -> None:
        """Counts something that is freed with a model, and evicts idle ones to make up for it."""
        with self._lock:
            if self.warm.get(model.spec.key) is model:
                self._reserved[model.spec.key] += size
        while self._budget.room(self.used()) < 0:
            idle = [each for each in self._victims() if each is not model and not each.queue.in_use]
            if not idle:
                return
            self._evict(min(idle, key=self._claim_to_stay))

    def retain(self, keys: Container[str]) -> None:
        """Unloads the models that are no longer served."""
        with self._lock:
            ended = [self._drop(key) for key in list(self.warm) if key not in keys]
            self._failures = {key: why for key, why in self._failures.items() if key in keys}
        if ended:
            ended.clear()
            return_free_memory()

    def unload_unused(self) -> None:
        """Unloads the models that are idle for as long as their preset says, or are lost."""
        now = time.monotonic()
        for model in list(self.warm.values()):
            limit = model.spec.options.unload_after_idle
            is_over = model.backend.is_lost or (limit and now - model.last_used > limit)
            if is_over and not model.queue.in_use:
                self._evict(model)

    def evict_idle(self, but: str = "") -> bool:
        """Frees what it can of the GPU that this process holds. Says whether it had any model."""
        in_use = {key: each.queue.in_use for key, each in self.warm.copy().items()}
        for key in in_use:
            if not in_use[key] and key != but:
                self._evict_and_wait(key)
        self._loader.trim_memory()  # A model that is in use may still have much to give back.
        return bool(in_use)

    def make_room_on_gpu(self, spec: ModelSpec) -> bool:
        """Says whether a model that has found its GPU full should try again."""
        if self._limits.held_gpu is not None:
            self.evict_idle(but=spec.key)
            return not spec.own_process  # Even with none evicted, the arenas have shrunk.
        # The GPU's shared process has evicted and tried again by itself.
        return spec.gpu is not None and bool(spec.own_process) and self._checker.free_gpu(spec.gpu)

    def _load(self, spec: ModelSpec) -> None:
        try:
            with self._one_load:
                model = self._build(spec)
        except Exception as error:
            self._fail(spec, error)
        else:
            self._notice("loaded", spec, "")
            with self._lock:
                self.warm[spec.key] = model
                self._failures.pop(spec.key, None)
                self._loading.pop(spec.key).set_result(model)
            del model  # An eviction waits for the last reference to go.
        return_free_memory()

    def _fail(self, spec: ModelSpec, error: Exception) -> None:
        failure = self._note_failure(spec, error)
        with self._lock:
            self._reserved.pop(spec.key, None)
            self._loading.pop(spec.key).set_exception(failure.kind(failure.reason))

    def _note_failure(self, spec: ModelSpec, error: Exception) -> LoadFailure:
        expected = isinstance(error, ServerError)
        reason = str(error) if expected else "see the log"
        # A worker words the failure, and logs it, also for a model process.
        if not self._limits.is_model_process:
            reason = f"the model failed to load: {reason}"
        if not (self._limits.is_model_process and expected):
            logger.error("Content %.12s: %r", spec.digest, reason, exc_info=not expected)
        is_device_s = isinstance(error, DeviceFull | DeviceLost | DeviceUnreachable)
        kind = type(error) if isinstance(error, Unavailable) and is_device_s else Unavailable
        self._notice("failed", spec, reason)
        failure = LoadFailure(spec, time.monotonic(), kind, reason)
        if not self._limits.is_model_process:
            with self._lock:
                self._failures[spec.key] = failure
        return failure

    def _build(self, spec: ModelSpec) -> LoadedModel:
        self._verify(spec)
        placed, report = self._checker.place(spec, self._checker.report)
        self._make_room(spec, self._budget.cost(placed, report))
        load = partial(self._loader.load, placed, report, self._checker.folder(placed))
        backend = retry_if_full(load, partial(self.make_room_on_gpu, placed))
        runs_here = self._limits.is_model_process or not placed.process
        if runs_here and has_warmup(spec):
            ticket = Ticket(time.monotonic() + self._checker.seconds)
            warm_up(spec, report.signature, partial(backend.run, ticket=ticket))
        return LoadedModel(spec, placed, report, backend, self._scheduler)

    def _make_room(self, spec: ModelSpec, cost: int) -> None:
        with self._making_room:
            if self._limits.held_gpu is not None and cost > self._budget.room(self.used()):
                self._loader.trim_memory()  # Buffers cost less to get again than a model does.
            while cost and self.used() and cost > self._budget.room(self.used()):
                victim = min(self._victims(), key=self._claim_to_stay, default=None)
                if victim:
                    key, victim = victim.spec.key, None
                    self._evict_and_wait(key)
                else:  # Another load has the room for now.
                    time.sleep(ROOM_POLL_SECONDS)
            with self._lock:
                self._reserved[spec.key] = cost

    def _victims(self) -> list[LoadedModel]:
        return [model for key, model in list(self.warm.items()) if self._reserved.get(key)]

    def _claim_to_stay(self, model: LoadedModel) -> tuple[bool, bool, bool, float]:
        keep_warm = model.spec.options.keep_warm
        return keep_warm, model.queue.in_use, model.spec.key in self.favoured, model.last_used

    def _evict_and_wait(self, key: str) -> None:
        """Returns once the model's runs have finished, and its memory is free."""
        if model := self.warm.get(key):
            self._evict(model)
            while model.queue.in_use:
                time.sleep(ROOM_POLL_SECONDS)
            backend, ends = weakref.ref(model.backend), time.monotonic() + FREEING_SECONDS
            del model
            while backend() and time.monotonic() < ends:
                time.sleep(ROOM_POLL_SECONDS)
            if backend():  # An old error's traceback may lead to it.
                gc.collect()

    def _evict(self, model: LoadedModel) -> bool:
        """Says whether it was still loaded."""
        with self._lock:
            if self.warm.get(model.spec.key) is not model:
                return False
            self._drop(model.spec.key)
        self._notice("evicted", model.spec, "")
        return True

    def _drop(self, key: str) -> LoadedModel:
        del self._reserved[key]
        return self.warm.pop(key)
