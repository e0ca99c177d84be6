"""What a host may use, and how its workers divide that."""

import math
from dataclasses import dataclass

from inference.engine.devices import Gpu

GPU_BUDGET_SHARE = 0.9  # The rest is kept free, for runs that are larger than any before.


@dataclass(frozen=True)
class Limits:
    cpus: int
    processes: int
    runs_at_once: int | None  # over all processes; None follows the CPUs
    memory_budget: int
    gpus: tuple[Gpu, ...] = ()
    run_memory: int | None = None  # for one worker's runs, beyond its models
    request_timeout: float = math.inf
    gpu_threads: int = 2
    is_model_process: bool = False  # and so not a worker
    held_gpu: int | None = None  # Only a model process has sessions on a GPU.

    @property
    def devices(self) -> tuple[int | None, ...]:
        """Lists the CPU, as None, and then each GPU's number."""
        return (None, *range(len(self.gpus)))

    def budget(self, gpu: int | None) -> float:
        """Returns the bytes for all workers' models. On a GPU, other programs count as well."""
        return self.memory_budget if gpu is None else self.gpus[gpu].memory * GPU_BUDGET_SHARE
