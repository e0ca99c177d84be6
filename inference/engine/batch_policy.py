"""Decides whether a model's requests are merged, and which of them share a run.

A run costs an overhead, mostly for reading the weights, and then so much for each element of its
inputs. Merging saves only the overhead, so the limits here are multiples of that.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Self

from inference.engine.report import LoadReport
from inference.engine.scheduler import Job
from inference.schema.options import Options

# Merging pays if this many requests are answered so many times as fast in one run.
TYPICAL_REQUESTS, LEAST_GAIN = 8, 1.25
# A run of this many overheads wastes 6% on its own. A longer one would only keep callers waiting.
OVERHEADS_A_RUN = 16
# Larger inputs fall out of a core's cache, and copying them costs more than merging saves.
MOST_ELEMENTS = 2**16
MOST_ROWS_ON_CPU, MOST_ROWS_ON_GPU = 1024, 32
# A request that needs more padding than this share of the overhead does better in a later run.
PADDING_SHARE = 0.5
# Each width is tried as the run's, so only those at the front of a long queue are looked at.
MOST_PADDED_CANDIDATES = 64
# A thread cannot sleep for much less than the first, and callers would notice more than the second.
LEAST_PATIENCE, MOST_PATIENCE = 0.0005, 0.005


@dataclass(frozen=True)
class BatchPolicy:
    """How one loaded model's requests are merged. With no `most_rows`, they are not."""

    reason: str  # completes "Requests are merged, because" or "Requests are not merged, because"
    most_rows: int = 0
    most_elements: float = math.inf  # in a run's inputs, with their padding
    most_padding: float = 0  # the elements that may be added to one request
    wait: float = 0  # the seconds that each run waits for more requests, as a preset says
    patience: float = 0  # the seconds that a run waits for each of the last run's callers
    preferred_rows: frozenset[int] = frozenset()  # A run that can have so many waits no longer.

    @classmethod
    def of(
        cls, options: Options, report: LoadReport, on_gpu: bool, source: str = "its preset"
    ) -> Self:
        """`source` is what has set any max_batch_size."""
        if reason := _why_unbatched(options, report, on_gpu, source):
            return cls(reason)
        overhead, seconds = report.overhead_elements, report.overhead_seconds
        is_patient = seconds >= LEAST_PATIENCE and not on_gpu
        policy = cls(
            f"{source} has max_batch_size",
            options.max_batch_size,
            most_padding=PADDING_SHARE * overhead,
            wait=options.max_batch_wait_ms / 1000,
            patience=min(seconds, MOST_PATIENCE) if is_patient else 0,
        )
        if options.max_batch_size:
            return policy
        return replace(
            policy,
            reason=_describe_gain(report.merge_gain),
            most_rows=MOST_ROWS_ON_GPU if on_gpu else MOST_ROWS_ON_CPU,
            most_elements=min(OVERHEADS_A_RUN * overhead, MOST_ELEMENTS),
        )

    def is_small(self, elements: int) -> bool:
        """Says whether a request of this size is worth merging. A large one has little to gain."""
        return 2 * elements <= self.most_elements

    def is_filled_by(self, jobs: Sequence[Job]) -> bool:
        return (
            sum(job.rows for job in jobs) >= self.most_rows
            or sum(job.elements for job in jobs) >= self.most_elements
            or not self.preferred_rows.isdisjoint(accumulate(job.rows for job in jobs))
        )

    def choose(self, leader: Job, waiting: Sequence[Job]) -> list[Job]:
        """Returns the leader, and those that share its run. All are of its kind, and in order."""
        if not leader.width:
            return self._fill(leader, waiting, 0)[1]
        waiting = waiting[:MOST_PADDED_CANDIDATES]
        widths = {job.width for job in (leader, *waiting) if self._may_widen(leader, job.width)}
        batches = (self._fill(leader, waiting, width) for width in sorted(widths))
        return max(batches, key=lambda filled: filled[0])[1]

    def _may_widen(self, job: Job, width: int) -> bool:
        return job.width == width or 0 < _padding(job, width) < self.most_padding

    def _fill(self, leader: Job, waiting: Sequence[Job], width: int) -> tuple[float, list[Job]]:
        """Returns what a run of this width saves, and its jobs."""
        batch, rows, padding = [leader], leader.rows, _padding(leader, width)
        elements = leader.elements + padding
        for job in waiting:
            added = _padding(job, width)
            fits = (
                rows + job.rows <= self.most_rows
                and elements + job.elements + added <= self.most_elements
            )
            if fits and self._may_widen(job, width):
                batch.append(job)
                rows += job.rows
                padding += added
                elements += job.elements + added
        return self.most_padding * len(batch) - padding, batch


def _padding(job: Job, width: int) -> int:
    return job.width and job.elements // job.width * (width - job.width)


def _why_unbatched(options: Options, report: LoadReport, on_gpu: bool, source: str) -> str:
    if options.max_batch_size == 1:
        return f"{source} has a max_batch_size of 1"
    if options.max_batch_size or report.unproved_because:
        return report.unmerged_because
    if report.has_convolutions:
        if on_gpu:
            return "it has convolutions, which a GPU plans again for each number of rows"
        return "it has convolutions, which gain nothing from that on a CPU"
    if report.unmerged_because:
        return report.unmerged_because
    if not report.overhead_elements:
        return _describe_gain(report.merge_gain) if report.merge_gain else "it could not be timed"
    return ""


def _describe_gain(gain: float) -> str:
    if not gain:
        return "that is safe, and the host was too busy to time it"
    only = "only " if gain < LEAST_GAIN else ""
    return f"{TYPICAL_REQUESTS} small requests were {only}{gain:.1f} times as fast in one run"
