"""Measures how much of a run is overhead, which merging saves. Runs in a child process."""

import time
from collections.abc import Callable
from dataclasses import replace

from inference.engine.batch_policy import LEAST_GAIN, MOST_ELEMENTS, TYPICAL_REQUESTS
from inference.engine.merging import count_elements
from inference.engine.report import LoadReport
from inference.schema.signature import Tensors
from inference.schema.synthetic_inputs import make_inputs

FEWEST_RUNS, MOST_RUNS = 3, 9
ENOUGH_SECONDS = 0.002  # for the runs of one size
STEADY = 1.2  # The two quickest runs of a size are within this factor, unless they were disturbed.

Timer = Callable[[Tensors], float]


def run_clock(on_gpu: bool) -> Callable[[], float]:
    """On the CPU, only the thread's own time counts, so that a busy host changes little."""
    return time.perf_counter if on_gpu else time.thread_time


def timer(run: Callable[[Tensors], object], on_gpu: bool) -> Timer:
    clock = run_clock(on_gpu)

    def seconds_of(tensors: Tensors) -> float:
        started = clock()
        run(tensors)
        return clock() - started

    return seconds_of


def with_timing(report: LoadReport, size: int, seconds_of: Timer) -> LoadReport:
    """Returns the report with the overhead, unless that is too small to be worth saving."""
    request = make_inputs(report.signature, 1, size)
    elements = max(count_elements(request), 1)
    alone, is_steady = _quickest(seconds_of, request)
    rows, merged = 1, 0.0
    # The cost of a row shows only once the rows take as long as the overhead.
    while rows == 1 or (merged < 2 * alone and rows * elements * TYPICAL_REQUESTS <= MOST_ELEMENTS):
        rows *= TYPICAL_REQUESTS
        merged, was_steady = _quickest(seconds_of, make_inputs(report.signature, rows, size))
        is_steady &= was_steady
    a_row = max(merged - alone, alone / 8) / (rows - 1)
    gain = alone and TYPICAL_REQUESTS * alone / (alone + (TYPICAL_REQUESTS - 1) * a_row)
    if gain >= LEAST_GAIN:
        overhead = alone - a_row
        in_elements = max(1, round(elements * overhead / a_row))
        return replace(
            report, merge_gain=gain, overhead_seconds=overhead, overhead_elements=in_elements
        )
    if is_steady:
        return replace(report, merge_gain=gain)
    # The report is kept, so noise must not turn merging off. Small batches cost little if in vain.
    return replace(report, overhead_elements=elements)


def _quickest(seconds_of: Timer, tensors: Tensors) -> tuple[float, bool]:
    """Returns the least time of a few runs, and whether another of them bears that out."""
    times = [seconds_of(tensors) for _ in range(FEWEST_RUNS)]
    while len(times) < MOST_RUNS and sum(times) < ENOUGH_SECONDS:
        times.append(seconds_of(tensors))
    best, second, *_ = sorted(times)
    return best, 0 < second <= STEADY * best
