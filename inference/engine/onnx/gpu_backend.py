"""Runs a GPU's models in this process, on a few threads.

The runtime gives each thread that has run a session a stream of its own, and the buffers that one
stream has used are not lent to another. Memory so grows with the threads that have ever made a run,
and not with the runs at once.
"""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

from inference.engine.backend import Backend, Loader, RunResult
from inference.engine.onnx.backend import OnnxLoader, run_watched
from inference.engine.onnx.cuda_start import start_device
from inference.engine.onnx.opening import make_runner, open_on_gpu, run_made_up, serving_options
from inference.engine.onnx.runner import Runner
from inference.engine.onnx.runtime import shrinking
from inference.engine.report import LoadReport
from inference.engine.run_slots import RunSlots
from inference.engine.spec import ModelSpec
from inference.engine.ticket import Ticket
from inference.errors import LoadFailed, ServerError, Unavailable
from inference.schema.signature import Tensors


def local_loader(slots: RunSlots) -> Loader:
    """Returns the loader of a process that runs its models itself, on the device that it holds."""
    return OnnxLoader(slots) if slots.limits.held_gpu is None else GpuLoader(slots)


class GpuLoader:
    """Owns the threads on which a GPU's models load and run. Any thread may call it."""

    def __init__(self, slots: RunSlots) -> None:
        self._slots = slots
        self._threads = ThreadPoolExecutor(slots.limits.gpu_threads, "gpu")
        self._lock = threading.Lock()
        self._backends: WeakSet[GpuBackend] = WeakSet()

    def load(self, spec: ModelSpec, report: LoadReport, check_folder: Path) -> Backend:
        if spec.gpu is None:
            raise LoadFailed("on the GPU, most of its work would be left to the CPU")
        self._threads.submit(start_device, spec.gpu).result()
        backend = GpuBackend(spec, report, check_folder, self._slots, self._threads)
        with self._lock:
            self._backends.add(backend)
        return backend

    def trim_memory(self) -> None:
        with self._lock:
            backends = list(self._backends)
        for backend in backends:
            backend.shrink_arenas()


class GpuBackend:
    """Owns one model's sessions, and hands each run to one of the threads. Any thread may call it.

    A convolution keeps its plan for the last shape that it has seen, even if planning has failed.
    The same shape again would then run on the plan before, and read outside its tensors. So a model
    with convolutions has a session for each run at once, and one that has failed so is dropped.
    """

    may_run_inline = is_lost = False

    def __init__(
        self,
        spec: ModelSpec,
        report: LoadReport,
        check_folder: Path,
        slots: RunSlots,
        threads: ThreadPoolExecutor,
    ) -> None:
        self._spec, self._report, self._check_folder = spec, report, check_folder
        self._slots, self._threads = slots, threads
        self._options = serving_options(spec.options)
        self._may_have_grown = False
        self._is_shared = not report.has_convolutions
        self._idle = [threads.submit(self._open).result()]

    def _open(self) -> Runner:
        spec, report = self._spec, self._report
        with self._slots.crash_log.blaming(spec.content_number):
            session = open_on_gpu(spec, self._options, report.gpu_form, self._check_folder)
            return make_runner(session, report)

    def _take(self) -> Runner:
        if self._is_shared:
            return self._idle[0]
        try:
            return self._idle.pop()
        except IndexError:
            pass
        try:
            return self._open()
        except (LoadFailed, OSError) as error:  # It has loaded before, so the caller is innocent.
            raise Unavailable(f"the model failed to load: {error}") from None

    def _put_back(self, runner: Runner) -> None:
        if not self._is_shared and not runner.is_spoilt:
            self._idle.append(runner)

    def run(self, tensors: Tensors, names: Sequence[str], ticket: Ticket) -> RunResult:
        return self._threads.submit(self._run, tensors, names, ticket).result()

    run_lightly = run

    def run_inline(self, tensors: Tensors, names: Sequence[str]) -> list[Any]:
        raise TypeError("a run on a GPU waits for a thread, and so is never inline")

    def _run(self, tensors: Tensors, names: Sequence[str], ticket: Ticket) -> RunResult:
        runner, self._may_have_grown = self._take(), True
        try:
            return run_watched(self._slots, self._spec, runner, tensors, names, ticket)
        finally:
            self._put_back(runner)

    def shrink_arenas(self) -> None:
        """Keeps one session, and has it give back its buffers."""
        if self._may_have_grown and not self._options.session_options.get("enable_profiling"):
            self._may_have_grown = False
            del self._idle[1:]
            with suppress(ServerError):
                self._threads.submit(self._shrink).result()

    def _shrink(self) -> None:
        if self._idle:
            runner = self._take()
            try:
                run_made_up(runner, self._report, shrinking(self._spec.gpu))
            finally:
                self._put_back(runner)
