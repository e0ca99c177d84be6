"""Reads, scores and writes at once, with only a few batches in memory."""

import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import pyarrow as pa

from inference.codecs.table_files.batches import Batch, join
from inference.codecs.table_files.outputs import beside
from inference.errors import ServerError
from ortsite.scoring.scorer import RunSettings, Scorer

FIRST_ROWS = 64
MOST_ROWS = 2**16
GROWTH = 32  # from one call's rows to the next one's
INPUT_BYTES = OUTPUT_BYTES = 8 * 2**20  # of one call
MOST_JOINED = 12  # A batch of CSV keeps its text, to count the lines for an error.
CALL_SECONDS = 4  # A server has a deadline, and the progress bar should move.


class BatchSize:
    """Starts small, as nothing says how slow a model is, or how wide its outputs are."""

    def __init__(self) -> None:
        self.rows = FIRST_ROWS

    def observe(self, scored: pa.Table, seconds: float) -> None:
        count = scored.num_rows
        fitting = count * min(CALL_SECONDS / seconds, OUTPUT_BYTES / scored.nbytes)
        # A power of two changes seldom, and with it the last digits of some models' scores.
        rows = 1 << max(int(fitting).bit_length() - 1, 0)
        self.rows = min(rows, max(self.rows, GROWTH * count), MOST_ROWS)


def _gathered(batches: Iterable[Batch], size: BatchSize) -> Iterator[Batch]:
    """Joins a file's small batches, each of which would cost a call of its own."""
    waiting: list[Batch] = []
    for batch in batches:
        rows = len(batch) + sum(map(len, waiting))
        is_full = len(waiting) == MOST_JOINED or sum(map(Batch.memory, waiting)) > INPUT_BYTES
        if waiting and (rows > size.rows or is_full):
            yield join(waiting)
            waiting = []
        waiting.append(batch)
    yield join(waiting)


def score_all(
    batches: Iterable[Batch], scorer: Scorer, settings: RunSettings
) -> Generator[pa.Table]:
    """Yields the kept columns with the outputs, in the order of the rows."""
    size = BatchSize()
    pending: deque[Future[pa.Table]] = deque()

    def score(batch: Batch) -> pa.Table:
        started = time.perf_counter()
        scored = scorer.score(batch, settings)
        size.observe(scored, time.perf_counter() - started)
        return beside(batch.kept, scored)

    def parts() -> Iterator[Batch]:
        try:
            for batch in _gathered(batches, size):
                start = 0
                while start < len(batch):
                    yield batch.part(start, start := start + size.rows)
        except ServerError:
            for earlier in pending:  # The first error in the file is the one to report.
                earlier.result()
            raise

    pool = ThreadPoolExecutor(scorer.at_once, "score")
    try:
        for number, part in enumerate(parts()):
            pending.append(pool.submit(score, part))
            # The first call goes alone, as it may have to wait for the model to load.
            while pending and (len(pending) > scorer.at_once or not number):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        scorer.stop()
        pool.shutdown(wait=False, cancel_futures=True)
