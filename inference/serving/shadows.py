"""Repeats a share of an alias's requests on a candidate, and counts how the answers differ."""

import queue
import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from django.conf import settings

from inference.catalogue.catalogue import Route
from inference.codecs.exchange import Exchange
from inference.engine.engine import Busy, Engine
from inference.engine.ticket import Ticket
from inference.errors import ServerError
from inference.monitoring.worker_status import WorkerStatus
from inference.serving.pipelines.calls import infer_for_shadow
from inference.serving.quarantine import Quarantine
from inference.serving.runs import TimedRuns
from inference.system.counters import Counters, ShadowColumn
from inference.tasks.comparing import Result, compare_results

AS_SHADOW = "As a shadow: "
MOST_WAITING = 8
MOST_WAITING_BYTES = 64 * 2**20


class Answered(NamedTuple):
    """A request that the alias's own version has answered."""

    route: Route
    exchange: Exchange
    outputs: Sequence[Any]
    compute_ns: int


class Shadows:
    """Owns a short queue, and the one thread that works it off. Any thread may offer to it."""

    def __init__(
        self, engine: Engine, quarantine: Quarantine, counters: Counters, status: WorkerStatus
    ) -> None:
        self._engine, self._status = engine, status
        self._quarantine, self._counters = quarantine, counters
        self._waiting: queue.SimpleQueue[Answered] = queue.SimpleQueue()
        threading.Thread(target=self._work, name="shadow", daemon=True).start()

    def offer(self, answered: Answered, size: int) -> None:
        waiting = self._waiting.qsize()
        if waiting >= MOST_WAITING or waiting * size > MOST_WAITING_BYTES:
            self._counters.row_of(answered.route.counter_id).add({ShadowColumn.DROPPED: 1})
        else:
            self._waiting.put(answered)

    def _work(self) -> None:
        while True:
            answered, started = self._waiting.get(), time.monotonic()
            amounts: dict[int, int] = {ShadowColumn.FAILED: 1}
            largest_difference = 0.0
            try:
                amounts, largest_difference = self._compare(answered)
            except Exception as error:  # Whatever a candidate does, it is only counted and noted.
                self._note(answered.route, error)
            bits = int(np.float64(largest_difference).view(np.int64))
            self._counters.row_of(answered.route.counter_id).add(amounts, peak=bits)
            del answered
            # It takes at most a quarter of a CPU, as inline requests load a host without queueing.
            time.sleep(3 * (time.monotonic() - started))

    def _note(self, route: Route, error: Exception) -> None:
        """Only our own errors have a wording that leaves the caller's values out."""
        assert route.shadow
        ours = error if isinstance(error, ServerError) else ServerError(type(error).__name__)
        self._status.note(route.shadow.counter_id, ours.status, AS_SHADOW + ours.without_values)

    def _compare(self, answered: Answered) -> tuple[dict[int, int], float]:
        """Returns what to add to the alias's counters, and the largest difference."""
        shadow, engine = answered.route.shadow, self._engine
        assert shadow
        is_warm = all(engine.is_warm(each.spec) for each in shadow.models)
        if self._quarantine.why_set_aside(shadow) or not is_warm:
            return {ShadowColumn.DROPPED: 1}, 0
        shadow.obtain_companions()
        ticket = Ticket(time.monotonic() + settings.REQUEST_TIMEOUT)
        runs = TimedRuns(engine, infer_for_shadow(engine, shadow), shadow, ticket)
        try:
            exchange = answered.exchange.for_shadow(shadow.target)
            outputs = exchange.run(runs)
        except Busy:
            return {ShadowColumn.DROPPED: 1}, 0
        expected = Result.of(answered.exchange, answered.outputs)
        found = compare_results(expected, Result.of(exchange, outputs))
        amounts: dict[int, int] = {
            ShadowColumn.COMPARED: 1,
            ShadowColumn.ROWS: found.rows,
            ShadowColumn.AGREEING: found.agreeing,
            ShadowColumn.MAIN_NS: answered.compute_ns,
            ShadowColumn.SHADOW_NS: runs.compute_ns,
        }
        return amounts, found.largest
