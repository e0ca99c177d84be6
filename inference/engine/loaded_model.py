"""A model that is ready to run in this worker."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from inference.engine.batch_queue import BatchQueue, Job
from inference.engine.merging import rows_and_kind
from inference.engine.onnx import shared_weights
from inference.engine.onnx.runner import Runner
from inference.engine.onnx.runtime import open_session
from inference.engine.report import SHARED_MODEL, LoadReport
from inference.engine.run_slots import RunSlots
from inference.engine.spec import ModelSpec
from inference.errors import ServerError
from inference.schema.options import overlay
from inference.schema.synthetic_inputs import make_inputs

# Below this, waking more threads costs more than they save.
WORTH_WIDENING_SECONDS = 0.0005
# A second session of an unshared model has its own weights, so only a small one gets it.
WORTH_DUPLICATING = 32 * 2**20
LONGEST_WARM_UP_SECONDS = 2


class Sessions:
    """A narrow session for when the host is busy and, once needed, a wide one for when it is not.

    A session's threads are fixed when it is built, so it takes two to get both.
    """

    def __init__(
        self, spec: ModelSpec, report: LoadReport, trial_folder: Path, host: RunSlots
    ) -> None:
        self._spec, self._report, self._host = spec, report, host
        self._path, self._options = spec.path, _worker_options(spec)
        if report.shared_memory:
            self._path = trial_folder / SHARED_MODEL
            self._options = shared_weights.loading_options(self._options)
        chosen = spec.session_options
        if host.arena and chosen.get("enable_cpu_mem_arena", True):
            self._options = overlay(host.arena.OPTIONS, self._options)
        ours = spec.gpu is None and not (
            chosen.get("intra_op_num_threads") or chosen.get("execution_mode") == "parallel"
        )
        cheap = bool(report.shared_memory) or report.private_memory < WORTH_DUPLICATING
        self._may_widen = ours and cheap and not chosen.get("enable_profiling")
        self._may_widen &= host.limits.cpus > 1
        self._wide: Runner | None = None
        self._widening = threading.Lock()
        self._narrow_seconds = report.probe_seconds
        self._narrow_size = 0
        if self._may_widen or spec.gpu is not None:
            self.narrow = self._open(self._options, threads=1)
        else:
            # One session serves both cases, so its threads must give way to other runs.
            polite = {"config_entries": {"session.intra_op.allow_spinning": "0"}}
            options = overlay({"session_options": polite}, self._options)
            self.narrow = self._open(options, host.limits.cpus)

    def _open(self, options: Mapping[str, Any], threads: int) -> Runner:
        session = open_session(self._path, options, self._spec.gpu, threads)
        report = self._report
        runner = Runner(session, report.signature)
        if self._spec.session_options.get("enable_profiling"):
            weakref.finalize(runner, session.end_profiling)
        elif report.probe_size and report.probe_seconds < LONGEST_WARM_UP_SECONDS:
            with suppress(ServerError):
                inputs = make_inputs(report.signature, size=report.probe_size)
                runner.run(inputs, report.signature.output_names)
        return runner

    def run(self, tensors: Mapping[str, Any], names: Sequence[str], deadline: float) -> list[Any]:
        options = self._host.begin_run(deadline)
        try:
            if not self._may_widen:
                return self.narrow.run(tensors, names, options)
            size = sum(getattr(value, "size", 1) for value in tensors.values())
            expected = self._narrow_seconds * size / (self._narrow_size or size or 1)
            if expected > WORTH_WIDENING_SECONDS and self._host.is_quiet():
                if self._wide:
                    return self._wide.run(tensors, names, options)
                if self._widening.acquire(blocking=False):
                    threading.Thread(target=self._widen, name="widen", daemon=True).start()
            started = time.perf_counter()
            outputs = self.narrow.run(tensors, names, options)
            self._narrow_seconds, self._narrow_size = time.perf_counter() - started, size
            return outputs
        finally:
            self._host.end_run(options)

    def _widen(self) -> None:
        with suppress(ServerError):  # The narrow session goes on serving.
            self._wide = self._open(self._options, self._host.limits.cpus)


def _worker_options(spec: ModelSpec) -> dict[str, Any]:
    """The trial has written the optimised model already, and each worker has its own profile."""
    prefix = spec.session_options.get("profile_file_prefix", "profile")
    own = {"optimized_model_filepath": "", "profile_file_prefix": f"{prefix}_{os.getpid()}"}
    return overlay(spec.options, {"session_options": own})


class Companions:
    """What has been made from a model's other files, such as its tokenizer. It goes with it."""

    def __init__(self) -> None:
        self._made: dict[Path, Any] = {}
        self._making = threading.Lock()

    def get(self, path: Path, make: Callable[[Path], Any]) -> Any:
        with self._making:
            if path not in self._made:
                self._made[path] = make(path)
            return self._made[path]


class LoadedModel:
    def __init__(
        self, spec: ModelSpec, report: LoadReport, trial_folder: Path, host: RunSlots
    ) -> None:
        self.spec = spec
        self.report = report
        self.last_used = time.monotonic()
        self.companions = Companions()
        self.sessions = Sessions(spec, report, trial_folder, host)
        self._batch_rows = 0 if report.unmerged_because else spec.options.get("max_batch_size", 0)
        wait = spec.options.get("max_batch_wait_ms", 0) / 1000 if self._batch_rows else 0
        self.may_skip_queue = report.steady and not wait
        self.lane = BatchQueue(
            host, self.sessions.run, spec.gpu is not None, self._batch_rows, wait
        )

    def queue(self, tensors: Mapping[str, Any], names: Sequence[str], deadline: float) -> Job:
        job = Job(tensors, names, deadline)
        if self._batch_rows:
            job.rows, job.kind = rows_and_kind(tensors, self.report.signature)
        self.lane.submit(job)
        return job
