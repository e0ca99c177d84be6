"""A model that is ready to run in this process."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from inference.engine.backend import Backend, RunResult
from inference.engine.batch_policy import BatchPolicy
from inference.engine.batch_queue import BatchQueue
from inference.engine.merging import MaskedInputs, count_elements, rows_and_kind
from inference.engine.report import LoadReport
from inference.engine.scheduler import Job, Scheduler
from inference.engine.spec import ModelSpec
from inference.engine.ticket import Ticket
from inference.schema.signature import Tensors
from inference.schema.triton.queueing import QueuePolicy, preferred_sizes
from inference.system.child import private_memory
from inference.system.resources import return_free_memory

# Other threads allocate while a companion is measured, so the figure is held within these multiples
# of its file's size. The tokenizers of BERT, RoBERTa and XLM-RoBERTa take 11, 15 and 34 times that.
LEAST_GROWTH, MOST_GROWTH = 10, 40


class LoadedModel:
    """Owns a model's backend, its queue and its companions. It is safe from any thread."""

    def __init__(
        self,
        spec: ModelSpec,
        placed: ModelSpec,
        report: LoadReport,
        backend: Backend,
        scheduler: Scheduler,
    ) -> None:
        """`placed` is the spec as it is loaded. That is on the CPU if `auto` has chosen so."""
        self.spec, self.placed = spec, placed
        self.backend = backend
        self.last_used = time.monotonic()
        self.signature = report.signature
        on_gpu = placed.gpu is not None
        policy = BatchPolicy.of(spec.options, report, on_gpu)
        self.policy = policy = replace(policy, preferred_rows=preferred_sizes(spec.triton_config))
        # A GPU's process gets only runs that have passed a worker's queue policy.
        self._queue_policy = None if scheduler.holds_gpu else QueuePolicy.of(spec.triton_config)
        self.may_run_inline = backend.may_run_inline and not policy.wait
        if on_gpu and not scheduler.holds_gpu:
            # The GPU's process does the waiting, as it sees every worker's requests.
            policy = replace(policy, wait=0)
        self.queue = BatchQueue(scheduler, backend.run, on_gpu, policy)
        self._companions: dict[Path, Any] = {}
        self._loading_companion = threading.Lock()

    def run_queued(self, tensors: Tensors, names: Sequence[str], ticket: Ticket) -> RunResult:
        job, policy = Job(tensors, names, ticket), self.policy
        if policy.most_rows and policy.is_small(elements := count_elements(tensors)):
            rows, kind = rows_and_kind(tensors, self.signature)
            if kind is not None and rows < policy.most_rows:
                job.rows, job.kind, job.elements = rows, kind, elements
                if isinstance(tensors, MaskedInputs) and policy.most_padding:
                    job.kind, job.width, job.may_pad = tuple(names), tensors.width, tensors.may_pad
        if self._queue_policy:
            _subject(job, self._queue_policy)
        return self.queue.submit(job)

    def companion[Companion](
        self, path: Path, load: Callable[[Path], Companion]
    ) -> tuple[Companion, int]:
        """Returns what `load` makes of a file, such as a tokenizer. It is freed with the model.

        With it come the bytes that it takes, or 0 if an earlier call has loaded it.
        """
        with self._loading_companion:
            if path in self._companions:
                return self._companions[path], 0
            before = _settled_memory()
            self._companions[path] = companion = load(path)
            grown, size = _settled_memory() - before, path.stat().st_size
            return companion, min(max(grown, LEAST_GROWTH * size), MOST_GROWTH * size)


def _subject(job: Job, queue: QueuePolicy) -> None:
    priority = job.ticket.priority
    job.level, job.policy = queue.level_of(priority), queue.policy_of(priority)
    if queue.levels:
        # The gap after each level is for those of its requests that have been delayed.
        job.ticket = replace(job.ticket, priority=2 * job.level)
    if job.policy and (seconds := job.policy.timeout_for(job.ticket.queue_timeout)):
        job.expires = time.monotonic() + seconds


def _settled_memory() -> int:
    return_free_memory()
    return private_memory()
