"""Says whether there is room for another model, in a worker's memory or on a GPU."""

from typing import Protocol

from inference.engine.cuda.memory import used_memory
from inference.engine.limits import GPU_BUDGET_SHARE, Limits
from inference.engine.report import LoadReport
from inference.engine.spec import ModelSpec

MODEL_PROCESS_BYTES = 64 * 2**20  # Python, NumPy and the runtime


class Budget(Protocol):
    def cost(self, spec: ModelSpec, report: LoadReport) -> int:
        """Returns the bytes that a model takes of this budget."""

    def room(self, counted: int) -> float:
        """Returns the bytes that are left, given the cost of the models that are loaded."""


class WorkerBudget:
    """One worker's share of --memory-budget."""

    def __init__(self, limits: Limits) -> None:
        self._workers = limits.processes
        self._share = limits.memory_budget / limits.processes

    def cost(self, spec: ModelSpec, report: LoadReport) -> int:
        if spec.gpu is not None:
            return 0  # Its process has a budget of its own.
        if spec.own_process:
            return (report.memory_per_worker(1) + MODEL_PROCESS_BYTES) // self._workers
        return report.memory_per_worker(self._workers)

    def room(self, counted: int) -> float:
        return self._share - counted


class GpuBudget:
    """A share of what contexts, arenas and other programs have left of a GPU for models."""

    def __init__(self, limits: Limits, gpu: int) -> None:
        self._gpu, self._threads = limits.gpus[gpu], limits.gpu_threads

    def cost(self, spec: ModelSpec, report: LoadReport) -> int:
        return report.gpu_memory * (self._threads if report.has_convolutions else 1)

    def room(self, counted: int) -> float:
        # A share of the whole GPU would leave no room at all beside a program that holds as much.
        free = self._gpu.memory - (used_memory(self._gpu) or counted)
        return GPU_BUDGET_SHARE * (free + counted) - counted
