"""What the engine needs of whatever runs a model, wherever that is."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from inference.engine.report import LoadReport
from inference.engine.spec import ModelSpec
from inference.engine.ticket import Ticket
from inference.schema.signature import Tensors

# A run's outputs, its nanoseconds, and the requests in it. That is 0 if another request led it.
type RunResult = tuple[list[Any], int, int]


class Backend(Protocol):
    """Runs one loaded model. Several threads may call it at once.

    Each method gives the outputs in the order of `names`, or raises a ServerError. The model is
    unloaded when the last reference to this goes.
    """

    # Whether a run's cost follows from the size of its inputs, and it waits for nothing else.
    may_run_inline: bool
    # Whether its process has evicted the model, or has ended. A run would load it again.
    is_lost: bool

    def run(self, tensors: Tensors, names: Sequence[str], ticket: Ticket) -> RunResult:
        """Takes a run slot, and as much of the device as is free."""

    def run_lightly(self, tensors: Tensors, names: Sequence[str], ticket: Ticket) -> RunResult:
        """Takes as little of the device as it can."""

    def run_inline(self, tensors: Tensors, names: Sequence[str]) -> list[Any]:
        """Takes no slot, and cannot be stopped. It is for runs of microseconds."""


class Loader(Protocol):
    """Makes backends. Several threads may call it at once."""

    def load(self, spec: ModelSpec, report: LoadReport, check_folder: Path) -> Backend:
        """`check_folder` has whatever the load check has saved for the workers."""

    def trim_memory(self) -> None:
        """Gives back the buffers that finished runs have left."""
