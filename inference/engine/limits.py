"""What a host may use, and how its workers divide that."""

import math
from dataclasses import dataclass

GPU_BUDGET_SHARE = 0.7  # The rest is for CUDA's contexts and the runs' own tensors.


@dataclass(frozen=True)
class Limits:
    cpus: int
    processes: int
    runs_at_once: int | None  # over all processes; None follows the CPUs
    memory_budget: int
    gpu_memory: tuple[int, ...] = ()
    run_memory: int | None = None  # for one worker's runs, beyond its models
    request_timeout: float = math.inf

    @property
    def devices(self) -> tuple[int | None, ...]:
        """Lists the CPU, as None, and then each GPU's number."""
        return (None, *range(len(self.gpu_memory)))

    def budget(self, gpu: int | None) -> float:
        """Returns the bytes for the models on a device, in all workers together."""
        return self.memory_budget if gpu is None else self.gpu_memory[gpu] * GPU_BUDGET_SHARE

    def workers_on(self, gpu: int | None) -> int:
        return self.processes if gpu is None else -(-self.processes // len(self.gpu_memory))
