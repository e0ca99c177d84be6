"""Runs a version of the local data folder in this process. No server need be running."""

import pyarrow as pa

from inference.catalogue.callers import OPERATOR
from inference.catalogue.follower import CatalogueFollower
from inference.codecs.table_files.batches import Batch
from inference.codecs.table_files.formats import ARROW_STREAM
from inference.operations.checks.evaluating import Candidate
from inference.operations.checks.evaluation_child import DirectRuns
from inference.operations.lookups import get_version
from inference.system.child import fork_server
from inference.system.resources import usable_cpus
from inference.tasks.row_inputs import row_inputs
from inference.tasks.rows import RowsExchange
from ortsite.commands.database import migrate
from ortsite.scoring.scorer import Pinned, RunSettings

# Each thread has a batch in memory. Further cores work within the runs.
MOST_THREADS = 4


class LocalScorer:
    retries = 0

    def __init__(self, model: str, version: str | None) -> None:
        migrate()
        served = CatalogueFollower(worker=0).current().resolve(model, version, OPERATOR)
        self._target = served.target
        inputs = row_inputs(self._target)
        digest = served.record.digest
        self.pinned = Pinned(served.model, served.label, digest, served.revision, **inputs)
        self.ignored: set[str] = set()
        self.at_once = min(usable_cpus(), MOST_THREADS)
        runnable = Candidate.of(get_version(served.model, served.label)).runnable()
        fork_server.stop()  # Any load check is over.
        # A thread that starts a run takes part in it, beside the session's own.
        run = runnable.open({}, threads=usable_cpus() - self.at_once + 1)
        self._runs = DirectRuns(run, runnable.root)
        self._runs.on_gpu = runnable.placed().gpu is not None

    def score(self, batch: Batch, settings: RunSettings) -> pa.Table:
        exchange = RowsExchange(
            self._target, batch, ARROW_STREAM, settings.parameters, settings.rows_per_run
        )
        outputs = exchange.run(self._runs)
        self.ignored.update(exchange.ignored)
        return exchange.table(outputs)

    def stop(self) -> None:
        pass
