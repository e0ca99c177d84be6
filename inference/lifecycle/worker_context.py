"""The state of one serving process, and the path that an inference takes through it."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from django.conf import settings

from inference.catalogue import snapshot
from inference.catalogue.catalogue import Catalogue, Route
from inference.catalogue.loading import limits, trials
from inference.catalogue.served_version import ServedVersion
from inference.catalogue.snapshot import GENERATION
from inference.codecs.exchange import Exchange, check_reply_size
from inference.engine.engine import Engine
from inference.engine.run_slots import RunSlots
from inference.errors import DeviceLost, ServerError, Unavailable
from inference.lifecycle.cache_events import Bookkeeper
from inference.monitoring.worker_status import Status
from inference.serving.admission import Admission
from inference.serving.quarantine import CrashLog, read_strikes, why_set_aside
from inference.serving.runs import Runs
from inference.serving.shadows import Copy, Shadows, repeat_tensors
from inference.system.counters import NO_SESSION, CounterRow, Counters
from inference.system.worker_table import REQUESTS, WARM, WorkerTable
from inference.tasks.outputs import Adapted, Infer, Target
from models_app import store

logger = logging.getLogger(__name__)

AnExchange = TypeVar("AnExchange", bound=Exchange)
AnAdapted = TypeVar("AnAdapted", bound=Adapted)
# Decoding holds the GIL, so doing several of these at once would only multiply their memory.
HUGE_BODY = 8 * 2**20


class Process:
    def __init__(self) -> None:
        self.board = WorkerTable(settings.RUN_FOLDER, limits().processes)
        self.board.clear_abandoned()
        self.host = RunSlots(limits(), self.board)
        self.status = Status(self.board.slot)
        self.crash_log = CrashLog(self.board.slot)
        self._timeout: float = settings.REQUEST_TIMEOUT
        self.admission = Admission(
            settings.QUEUE_LIMIT, settings.REQUEST_PAYLOAD_LIMIT, self._timeout, self.host.share
        )
        # Our worker sets this, to answer for a thread that never will.
        self.abandon: Callable[[int, ServerError], None] = lambda thread, error: None
        self.is_retiring = False
        self._was_ready = False
        self._counters = Counters(
            settings.RUN_FOLDER, self.board.slot, lambda: self._catalogue.counter_ids()
        )
        keeper = Bookkeeper(lambda: self._catalogue, self._counters, self.status)
        self.engine = Engine(self.host, trials(), keeper)
        self._shadows = Shadows(self.engine, self.crash_log, self._counters.row_of)
        self._marks = snapshot.marks()
        self._lock = threading.Lock()
        self._decoding_huge = threading.Lock()
        self._generation = -1
        self._catalogue = Catalogue(snapshot.EMPTY, self.board.slot, None)

    def catalogue(self) -> Catalogue:
        """Includes every change that has been acknowledged on this host."""
        if self._marks[GENERATION] != self._generation:
            with self._lock:
                generation = self._marks[GENERATION]
                if generation != self._generation:
                    catalogue = Catalogue(snapshot.read(), self.board.slot, self._catalogue)
                    strikes = read_strikes()
                    for served in catalogue.sessions if strikes else ():
                        served.set_aside_until = strikes.get(served.identity, {}).get("until", 0)
                    self._catalogue, self._generation = catalogue, generation
        return self._catalogue

    def answers_at_once(self, route: Route, size: int) -> bool:
        """Whether a body of this size would be answered in microseconds, waiting for nothing."""
        split = route.split
        return self._is_quick(route.main, size) and (not split or self._is_quick(split, size))

    def _is_quick(self, served: ServedVersion, size: int) -> bool:
        return size <= served.pace.quick_size and self.engine.never_waits(served.spec)

    def is_ready(self) -> bool:
        """Once every worker is warm. It stays so while another worker is being replaced."""
        if self.board.own[WARM] and self.board.total(WARM) >= (settings.PROCESSES or 1):
            self._was_ready = True
        return self._was_ready and not self.is_retiring

    def load_failure(self, served: ServedVersion) -> str:
        """Why this worker cannot run a version, or "" if nothing says that it cannot."""
        try:
            return why_set_aside(served) or self.engine.cache.failure(served.spec)
        except Unavailable as error:
            return str(error)

    def answer(
        self,
        route: Route,
        served: ServedVersion,
        size: int,
        decode: Callable[..., AnExchange],
        *arguments: Any,
    ) -> tuple[AnExchange, bytes]:
        """Decode with `decode(signature, *arguments)`, run, encode and count.

        `served` is the route's choice. The caller passes a failure to `note_failure`.
        """
        started, arrived = time.perf_counter_ns(), time.monotonic()
        quick = self._is_quick(served, size)
        flight = self._admit(served, size, quick)
        try:
            if size < HUGE_BODY:
                exchange = decode(served.signature, *arguments)
            else:
                with self._decoding_huge:
                    exchange = decode(served.signature, *arguments)
            decoded = time.perf_counter_ns()
            timeout = self._timeout
            if served.timeout or exchange.timeout:
                timeout = self._timeout_of(served, exchange.timeout)
            flight[0] = served.counter_id
            outputs, compute, batch = self.engine.infer(
                served.spec, exchange.tensors, exchange.output_names, arrived + timeout, quick
            )
            ran = time.perf_counter_ns()
            if served.signature.output_shapes:
                served.signature.check_outputs(exchange.output_names, outputs)
            if not quick:
                check_reply_size(exchange.memory_to_encode(outputs), limits().run_memory)
                served.pace.observe_queued(compute if batch else 0)
            body = exchange.encode(outputs)
        finally:
            flight[0] = 0
            if not quick:
                self._dismiss(served, size)
        decoding, encoding = decoded - started, time.perf_counter_ns() - ran
        rows = len(exchange.tensors[served.batch_input]) if served.batch_input else 1
        tally = served.tally or self._tally(served)
        tally.succeeded(decoding, ran - decoded - compute, compute, encoding, rows, batch)
        served.pace.observe(size, decoding + compute + encoding)
        if route.shadow and route.is_shadowed(served):
            repeat = partial(repeat_tensors, exchange.tensors, exchange.output_names)
            self._shadows.offer(Copy(route, repeat, outputs, compute), size)
        return exchange, body

    def answer_adapted(
        self,
        route: Route,
        served: ServedVersion,
        size: int,
        kind: str,
        adapt: Callable[[Target], AnAdapted],
    ) -> tuple[AnAdapted, list[Any], bytes]:
        """As `answer`, for text or images. These may take several runs, under one deadline."""
        started, deadline = time.perf_counter_ns(), time.monotonic() + self._timeout_of(served)
        infer = partial(self.engine.infer, served.spec, deadline=deadline)
        runs = Runs(infer, self._admit(served, size, quick=False), served)
        try:
            adapted = adapt(self._target(served, kind, deadline))
            outputs = adapted.run(partial(_run_checked, runs, served))
            ran = time.perf_counter_ns()
            body = adapted.encode(outputs)
        finally:
            self._dismiss(served, size)
        served.pace.observe_queued(runs.compute if runs.batch else 0)
        decoding, encoding = ran - started - runs.queue - runs.compute, time.perf_counter_ns() - ran
        self._tally(served).succeeded(
            decoding, runs.queue, runs.compute, encoding, adapted.count, runs.batch
        )
        if route.shadow and route.is_shadowed(served):

            def repeat(shadow: ServedVersion, infer: Infer) -> list[Any]:
                """With its own tokenizer or preprocessing, as its callers would get."""
                target = self._target(shadow, kind, time.monotonic() + self._timeout)
                return adapt(target).run(infer)

            self._shadows.offer(Copy(route, repeat, outputs, runs.compute), size)
        return adapted, outputs, body

    def _admit(self, served: ServedVersion, size: int, quick: bool) -> memoryview:
        """Gives the thread's cell in the black box."""
        if served.set_aside_until and (reason := why_set_aside(served)):
            raise Unavailable(reason)
        if not quick:
            self.admission.enter(served, size)
            self.host.count(REQUESTS, 1)
        return self.crash_log.own_cell()

    def _dismiss(self, served: ServedVersion, size: int) -> None:
        self.admission.leave(served, size)
        self.host.count(REQUESTS, -1)

    def _timeout_of(self, served: ServedVersion, asked: float | None = None) -> float:
        return min(filter(None, (self._timeout, served.timeout, asked)))

    def _target(self, served: ServedVersion, kind: str, deadline: float) -> Target:
        adapter, spec = served.adapter_settings(kind), served.spec
        companions = self.engine.companions(spec, deadline)
        return Target(
            f"{served.model}:{served.version}",
            served.signature,
            adapter,
            spec.gpu is not None,
            not served.stored["unproved_because"],
            deadline,
            limits().run_memory,
            served.labels,
            lambda name, make: companions.get(store.local_path(spec.digest, name), make),
        )

    def note_failure(
        self, served: ServedVersion | None, error: ServerError, request_id: str, seconds: float
    ) -> None:
        """Count an inference request that failed. `served` is None if it had got to no version."""
        tally = self._tally(served) if served else self._counters.row_of(NO_SESSION)
        tally.failed(error.status, int(seconds * 1e9))
        if served:
            self.status.note(served.counter_id, error.status, error.without_values, request_id)
        if isinstance(error, DeviceLost):
            self.retire("CUDA has failed in this process")

    def retire(self, reason: str) -> None:
        """Finish what has been accepted and end, so that gunicorn starts a fresh worker."""
        if not self.is_retiring:
            self.is_retiring = True
            logger.error("This worker is being replaced: %s", reason)
            os.kill(os.getpid(), signal.SIGTERM)

    def _tally(self, served: ServedVersion) -> CounterRow:
        served.tally = self._counters.row_of(served.counter_id)
        return served.tally


def _run_checked(
    infer: Infer, served: ServedVersion, tensors: Mapping[str, Any], names: Sequence[str]
) -> list[Any]:
    outputs = infer(tensors, names)
    served.signature.check_outputs(names, outputs)
    return outputs


_current: Process | None = None
_starting = threading.Lock()


def current() -> Process:
    """Made on first use, so that a WSGI server may import the application before it forks."""
    return _current or _start()


def _start() -> Process:
    from inference.lifecycle.housekeeping import keep_house

    global _current
    with _starting:
        if _current is None:
            process = Process()
            keep_house(process)
            _current = process
        return _current


def _forget() -> None:
    global _current
    _current = None


os.register_at_fork(after_in_child=_forget)
