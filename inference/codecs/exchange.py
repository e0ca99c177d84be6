"""What every protocol and every task makes of an inference request."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any, Protocol, Self

from inference.codecs.columns import TABLE, Table
from inference.codecs.json.budget import memory_of
from inference.codecs.json.writer import memory_to_dump
from inference.engine.ticket import NO_PRIORITY
from inference.errors import BadRequest, Blank, TooLarge
from inference.schema.categories import Categories, InputCategories
from inference.schema.signature import Signature, Tensors
from inference.schema.triton.messages import StoredConfig
from inference.schema.triton.queueing import QueuePolicy
from inference.schema.triton.view import TritonView
from inference.wording import size_text

_shape_of = attrgetter("shape")

# By task, a version's settings for it, as they are stored. Only the task reads its own.
type TaskSettings = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Target:
    """What an exchange may know about the version that it is for."""

    model: str
    version: str
    signature: Signature
    task_settings: TaskSettings = field(default_factory=dict)
    batch_input: str | None = None  # an input whose first axis counts a request's rows
    is_proved: bool = False  # whether its graph keeps the rows of one run apart
    labels: Callable[[str], Sequence[str]] = lambda output: ()  # the names of an output's classes
    reply_limit: int | None = None  # --run-memory-limit
    pixel_limit: int = 2**31  # --image-pixel-limit
    purpose: str = ""  # tells a caller who has asked for the wrong thing what to send, and where
    triton_config: StoredConfig = field(default_factory=dict)
    categories: InputCategories = field(default_factory=dict)  # A pipeline has those of its steps.

    @cached_property
    def table(self) -> Table | None:
        """Is None unless the version takes rows whose columns go by name."""
        return Table.of(self.signature, self.task_settings)

    def require_table(self) -> Table:
        if self.table is None:
            reason = self.task_settings.get(TABLE, {}).get("problem", "its columns have no names")
            raise BadRequest(
                f"{self.model}/{self.version} takes no rows by name: {reason}. To name a matrix's "
                """columns, state {"table": {"columns": [...]}} for the version"""
            )
        return self.table

    @cached_property
    def column_categories(self) -> dict[str, Categories]:
        """Returns the categories of each named column that has any."""
        layout = self.table.layout if self.table else {}
        return {
            column: found
            for name, columns in self.categories.items()
            for column, found in zip(layout.get(name, ()), columns, strict=False)
            if found
        }

    @cached_property
    def view(self) -> TritonView:
        return TritonView.of(self.signature, self.triton_config)

    @cached_property
    def queue_policy(self) -> QueuePolicy | None:
        return QueuePolicy.of(self.triton_config)

    def takes_one_row(self, name: str) -> bool:
        """Says whether each item needs a run of its own, lest its answer depend on the others."""
        return not self.is_proved or not self.signature.inputs[name].has_batch_axis


class Runs(Protocol):
    """Runs the target's model for one request. Only that request's thread may use it."""

    @property
    def deadline(self) -> float:
        """It is on time.monotonic's clock."""

    @property
    def on_gpu(self) -> bool: ...

    def run(self, tensors: Tensors, names: Sequence[str]) -> list[Any]:
        """Returns the outputs that have these names."""

    def companion[Companion](self, name: str, load: Callable[[Path], Companion]) -> Companion:
        """Returns what `load` makes of a file of the version's, and keeps that while it is warm."""


class Exchange(ABC):
    """A decoded request, which knows how it is run and how its answer is written."""

    timeout: float | None = None  # the seconds that the caller allows
    queue_timeout: float | None = None  # those that it would wait, under a queue policy
    priority: int = NO_PRIORITY
    ignored: Sequence[str] = ()  # the names in the request that have no effect
    runs_model = True  # Without a run, there is nothing for a shadow to repeat.

    @abstractmethod
    def run(self, runs: Runs) -> list[Any]:
        """Returns the outputs, from as many runs as it takes."""

    @abstractmethod
    def encode(self, outputs: Sequence[Any]) -> bytes: ...

    @abstractmethod
    def count_rows(self, target: Target) -> int: ...

    @abstractmethod
    def for_shadow(self, shadow: Target) -> Self:
        """Returns the same request for another version, with outputs in the same order."""

    def cost_key(self) -> Hashable:
        """Returns what is equal for requests that take equally long, or None if that is unknown."""
        return None

    def memory(self) -> int:
        """Returns the bytes that the body has been decoded to, if they may be more than it has."""
        return 0

    def memory_to_encode(self, outputs: Sequence[Any]) -> int:
        return sum(map(memory_to_dump, outputs))


class TensorExchange(Exchange):
    """A request that is the model's own inputs, and so takes one run."""

    tensors: Tensors
    output_names: list[str]
    table: Table | None = None  # what made the tensors, if they came as rows

    def run(self, runs: Runs) -> list[Any]:
        try:
            return runs.run(self.tensors, self.output_names)
        except Blank as error:
            if self.table is None:
                raise
            raise self.table.naming(error) from None

    def cost_key(self) -> Hashable:
        tensors = self.tensors
        try:
            return (*tensors, *map(_shape_of, tensors.values()))
        except AttributeError:  # A map or a sequence has no shape.
            return None

    def memory(self) -> int:
        return sum(map(memory_of, self.tensors.values()))

    def count_rows(self, target: Target) -> int:
        return len(self.tensors[target.batch_input]) if target.batch_input else 1

    def for_shadow(self, shadow: Target) -> Self:
        ours, theirs = self.table, shadow.table
        if not ours or not theirs or ours.layout == theirs.layout:
            return self
        same = copy(self)
        same.table, same.tensors = theirs, theirs.feeds(ours.cells(self.tensors))
        return same


def check_reply_size(needed: int, limit: int | None) -> None:
    if limit and needed > limit:
        raise TooLarge(
            f"writing the reply would take about {size_text(needed)} of memory, over the limit of "
            f"{size_text(limit)} (--run-memory-limit). Binary tensors take the least"
        )
