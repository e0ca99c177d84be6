"""Repeats a share of an alias's requests on a candidate, and counts how the answers differ."""

import queue
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from django.conf import settings

from inference.catalogue.catalogue import Route
from inference.catalogue.served_version import ServedVersion
from inference.engine.engine import Busy, Engine
from inference.monitoring.cluster_status import ClusterStatus
from inference.schema.comparison import compare
from inference.serving.quarantine import CrashLog, why_set_aside
from inference.serving.runs import Runs
from inference.system.counters import Column, CounterRow
from inference.tasks.outputs import Infer

# The columns of an alias's row of counters. Its peak column has the bits of the largest difference,
# since floats from zero up are in the same order as their bits.
COMPARED, DROPPED, FAILED, ROWS, AGREEING, MAIN_NS, SHADOW_NS = range(2, 9)
MOST_WAITING = 8
MOST_WAITING_BYTES = 64 * 2**20

# Gives a candidate's outputs for the same request, from the means to run that candidate.
Repeat = Callable[[ServedVersion, Infer], list[Any]]


class Copy(NamedTuple):
    route: Route
    repeat: Repeat
    outputs: Sequence[Any]
    nanoseconds: int


def repeat_tensors(
    tensors: Mapping[str, Any], names: Sequence[str], shadow: ServedVersion, infer: Infer
) -> list[Any]:
    return infer(tensors, names)


class Shadows:
    def __init__(
        self, engine: Engine, crash_log: CrashLog, tally: Callable[[int], CounterRow]
    ) -> None:
        self._engine, self._crash_log, self._tally = engine, crash_log, tally
        self._waiting: queue.SimpleQueue[Copy] = queue.SimpleQueue()
        threading.Thread(target=self._work, name="shadow", daemon=True).start()

    def offer(self, copy: Copy, size: int) -> None:
        waiting = self._waiting.qsize()
        if waiting >= MOST_WAITING or waiting * size > MOST_WAITING_BYTES:
            self._tally(copy.route.counter_id).add({DROPPED: 1})
        else:
            self._waiting.put(copy)

    def _work(self) -> None:
        while True:
            copy = self._waiting.get()
            started, amounts, peak = time.thread_time(), {FAILED: 1}, 0
            with suppress(Exception):  # Whatever a candidate does, it is only counted.
                amounts, peak = self._compare(copy)
            self._tally(copy.route.counter_id).add(amounts, peak)
            del copy
            # At most a quarter of a CPU, as quick requests load a host without queueing in it.
            time.sleep(3 * (time.thread_time() - started))

    def _compare(self, copy: Copy) -> tuple[dict[int, int], int]:
        shadow, engine = copy.route.shadow, self._engine
        assert shadow
        if why_set_aside(shadow) or shadow.spec.key not in engine.cache.warm:
            return {DROPPED: 1}, 0
        deadline = time.monotonic() + settings.REQUEST_TIMEOUT
        infer = partial(engine.infer_if_idle, shadow.spec, deadline=deadline)
        runs = Runs(infer, self._crash_log.own_cell(), shadow)
        try:
            found = compare(copy.outputs, copy.repeat(shadow, runs))
        except Busy:
            return {DROPPED: 1}, 0
        amounts = {
            COMPARED: 1,
            ROWS: found.rows,
            AGREEING: found.agreeing,
            MAIN_NS: copy.nanoseconds,
            SHADOW_NS: runs.compute,
        }
        return amounts, int(np.float64(found.largest).view(np.int64))


def shadow_results(counter_id: int) -> dict[str, Any]:
    row = ClusterStatus().totals()[counter_id]
    counts = row.tolist()
    compared = counts[COMPARED]
    largest = float(row[Column.LAST_SUCCESS].view(np.float64))
    return {
        "compared": compared,
        "dropped": counts[DROPPED],
        "failed": counts[FAILED],
        "largest_difference": largest if compared else None,
        "labels_agree_percent": 100 * counts[AGREEING] / counts[ROWS] if counts[ROWS] else None,
        "main_ms": counts[MAIN_NS] / compared / 1e6 if compared else None,
        "shadow_ms": counts[SHADOW_NS] / compared / 1e6 if compared else None,
    }
