"""Counts the tensors between a pipeline's steps in their request's part of the memory account."""

import threading
from collections.abc import Sequence
from typing import Any

from inference.codecs.json.budget import memory_of
from inference.schema.pipelines.plan import Schedule, Stop
from inference.system.memory import Holding


class StepMemory:
    """Owns a request's holding during one run of its pipeline. It is safe from any thread."""

    __slots__ = ("_base", "_holding", "_lock", "_total")

    def __init__(self, holding: Holding) -> None:
        self._holding: Holding | None = holding
        self._base, self._total = holding.held, 0
        self._lock = threading.Lock()

    def change(self, amount: int) -> None:
        """Raises NoRoom if the account cannot take that much more."""
        with self._lock:
            self._total += amount
            if self._holding:
                self._holding.hold(self._base + self._total)

    def close(self) -> None:
        """A step that outlasts the deadline must not touch what the next request holds."""
        with self._lock:
            if self._holding:
                self._holding.hold(self._base)
            self._holding = None


class LiveTensors:
    """The tensors that the steps of one pipeline, which may be a nested one, have made and need."""

    __slots__ = ("_lock", "_sizes", "_uses", "memory")

    def __init__(self, memory: StepMemory, schedule: Schedule) -> None:
        self.memory, self._uses = memory, dict(schedule.uses)
        self._sizes: dict[str, int] = {}
        self._lock = threading.Lock()

    def note(self, stop: Stop, outputs: Sequence[Any]) -> None:
        """Adds a step's outputs, and then lets go of the inputs that no other step needs."""
        sizes = list(map(memory_of, outputs))
        self.memory.change(sum(sizes))
        freed = 0
        with self._lock:
            self._sizes.update(zip(stop.tensors, sizes, strict=True))
            for link in stop.step.links:
                self._uses[link.tensor] -= 1
                if not self._uses[link.tensor]:
                    freed += self._sizes.pop(link.tensor, 0)
        if freed:
            self.memory.change(-freed)

    def hand_over(self) -> None:
        """Its outputs are counted from now on by whatever has called the pipeline."""
        self.memory.change(-sum(self._sizes.values()))
