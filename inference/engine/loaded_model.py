"""A model that is ready to run in this worker."""

import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from inference.engine.backend import Backend, RunResult
from inference.engine.batch_queue import BatchQueue
from inference.engine.merging import rows_and_kind
from inference.engine.report import LoadReport
from inference.engine.scheduler import Job, Scheduler
from inference.engine.spec import ModelSpec
from inference.engine.ticket import Ticket
from inference.schema.signature import Tensors

Companion = TypeVar("Companion")


class LoadedModel:
    """Owns a model's backend, its queue and its companions. It is safe from any thread."""

    def __init__(
        self, spec: ModelSpec, report: LoadReport, backend: Backend, scheduler: Scheduler
    ) -> None:
        self.spec = spec
        self.backend = backend
        self.last_used = time.monotonic()
        self._signature = report.signature
        self._batch_rows = 0 if report.unmerged_because else spec.options.max_batch_size
        wait = spec.options.max_batch_wait_ms / 1000 if self._batch_rows else 0
        self.may_run_inline = backend.may_run_inline and not wait
        self.queue = BatchQueue(
            scheduler, backend.run, spec.gpu is not None, self._batch_rows, wait
        )
        self._companions: dict[Path, Any] = {}
        self._loading_companion = threading.Lock()

    def run_queued(self, tensors: Tensors, names: Sequence[str], ticket: Ticket) -> RunResult:
        job = Job(tensors, names, ticket)
        if self._batch_rows:
            job.rows, job.kind = rows_and_kind(tensors, self._signature)
        return self.queue.submit(job)

    def companion(self, path: Path, load: Callable[[Path], Companion]) -> Companion:
        """Returns what `load` makes of a file, such as a tokenizer. It is freed with the model."""
        with self._loading_companion:
            if path not in self._companions:
                self._companions[path] = load(path)
            companion: Companion = self._companions[path]
            return companion
