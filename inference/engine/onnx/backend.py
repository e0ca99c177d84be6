"""Runs a model on the CPU in this process, with ONNX Runtime."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from inference.engine.backend import RunResult
from inference.engine.merging import count_elements
from inference.engine.onnx import shared_weights
from inference.engine.onnx.arena import Arena
from inference.engine.onnx.opening import make_runner, serving_options
from inference.engine.onnx.runner import Runner
from inference.engine.onnx.runtime import open_session, run_options
from inference.engine.report import SHARED_MODEL, LoadReport
from inference.engine.run_slots import RunSlots
from inference.engine.spec import ModelSpec
from inference.engine.ticket import Ticket
from inference.errors import ServerError
from inference.schema.options import Options
from inference.schema.signature import Tensors

# Below this, waking more threads costs more than they save.
WORTH_ALL_CORES_SECONDS = 0.0005
# A second session of an unshared model has its own weights, so only a small one gets it.
WORTH_DUPLICATING = 32 * 2**20


class OnnxLoader:
    """Owns the arena that all of a process's sessions share. It is safe from any thread."""

    def __init__(self, slots: RunSlots) -> None:
        self._slots, limits = slots, slots.limits
        self._arena = None
        if limits.run_memory:
            self._arena = Arena(limits.run_memory + limits.memory_budget // limits.processes)

    def load(self, spec: ModelSpec, report: LoadReport, check_folder: Path) -> OnnxBackend:
        path, options = spec.path, serving_options(spec.options)
        if report.shared_memory:
            path, options = check_folder / SHARED_MODEL, shared_weights.loading_options(options)
        if self._arena and options.session_options.get("enable_cpu_mem_arena", True):
            options = options.with_default_entries(self._arena.ENTRIES)
        return OnnxBackend(spec, path, options, report, self._slots)

    def trim_memory(self) -> None:
        if self._arena:
            self._arena.shrink()


class OnnxBackend:
    """Owns one model's runtime sessions. It is safe from any thread.

    A session's threads are fixed when it is built. So it has one with a single thread for when the
    host is busy and, once that would help, another with all cores for when it is not.
    """

    is_lost = False

    def __init__(
        self, spec: ModelSpec, path: Path, options: Options, report: LoadReport, slots: RunSlots
    ) -> None:
        self._spec, self._path, self._options = spec, path, options
        self._report, self._slots = report, slots
        self.may_run_inline = report.has_steady_cost
        self._may_use_two = self._is_worth_two_sessions()
        self._all_cores: Runner | None = None
        self._opening_all_cores = threading.Lock()
        self._last_seconds, self._last_size = report.probe_seconds, 0
        if self._may_use_two:
            self._usual = self._open(options, threads=1)
        else:
            # One session serves both cases, so its threads must give way to other runs.
            polite = options.with_default_entries({"session.intra_op.allow_spinning": "0"})
            self._usual = self._open(polite, slots.limits.cpus)

    def _is_worth_two_sessions(self) -> bool:
        chosen, report = self._options.session_options, self._report
        if self._slots.limits.cpus == 1 or chosen.get("enable_profiling"):
            return False
        if chosen.get("intra_op_num_threads") or chosen.get("execution_mode") == "parallel":
            return False
        return bool(report.shared_memory) or report.private_memory < WORTH_DUPLICATING

    def _open(self, options: Options, threads: int) -> Runner:
        with self._slots.crash_log.blaming(self._spec.content_number):
            return make_runner(open_session(self._path, options, None, threads), self._report)

    def run(self, tensors: Tensors, names: Sequence[str], ticket: Ticket) -> RunResult:
        slots, spec = self._slots, self._spec
        if not self._may_use_two:
            return run_watched(slots, spec, self._usual, tensors, names, ticket)
        size = count_elements(tensors)
        expected = self._last_seconds * size / (self._last_size or size or 1)
        if expected > WORTH_ALL_CORES_SECONDS and slots.is_quiet():
            if self._all_cores:
                return run_watched(slots, spec, self._all_cores, tensors, names, ticket)
            if self._opening_all_cores.acquire(blocking=False):
                threading.Thread(target=self._open_all_cores, name="load", daemon=True).start()
        result = run_watched(slots, spec, self._usual, tensors, names, ticket)
        self._last_seconds, self._last_size = result[1] / 1e9, size
        return result

    def run_lightly(self, tensors: Tensors, names: Sequence[str], ticket: Ticket) -> RunResult:
        return run_watched(self._slots, self._spec, self._usual, tensors, names, ticket)

    def run_inline(self, tensors: Tensors, names: Sequence[str]) -> list[Any]:
        running = self._slots.crash_log.own_cell()
        running[0] = self._spec.content_number
        try:
            return self._usual.run(tensors, names)
        finally:
            running[0] = 0

    def _open_all_cores(self) -> None:
        with suppress(ServerError):  # The usual session goes on serving.
            self._all_cores = self._open(self._options, self._slots.limits.cpus)


def run_watched(
    slots: RunSlots,
    spec: ModelSpec,
    runner: Runner,
    tensors: Tensors,
    names: Sequence[str],
    ticket: Ticket,
) -> RunResult:
    """Runs in a slot, where the run is stopped at its deadline and is blamed for a crash."""
    options = run_options()
    slots.begin_run(spec, ticket.deadline, partial(setattr, options, "terminate", True))
    try:
        started = time.perf_counter_ns()
        return runner.run(tensors, names, options), time.perf_counter_ns() - started, 1
    finally:
        slots.end_run()
