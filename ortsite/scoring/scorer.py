"""What scores a file's rows. Only a local scorer needs Django."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import pyarrow as pa

from inference.codecs.table_files.batches import Batch


@dataclass(frozen=True)
class Pinned:
    """The version that a name meant when the command began, and what it takes."""

    model: str
    version: str
    digest: str
    revision: str
    columns: dict[str, str]
    takes_texts: bool
    independent_rows: bool


@dataclass(frozen=True)
class RunSettings:
    parameters: dict[str, Any] = field(default_factory=dict)  # of a task
    rows_per_run: int | None = None


class Scorer(Protocol):
    pinned: Pinned
    at_once: int  # how many threads may usefully call `score`
    retries: int
    ignored: set[str]  # the parameters that have had no effect

    def score(self, batch: Batch, settings: RunSettings) -> pa.Table:
        """Returns the outputs' columns. An error names a row as the file has it."""

    def stop(self) -> None:
        """Makes any call that is waiting to try again give up."""
