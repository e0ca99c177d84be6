"""How much of a GPU's memory is taken. NVML says so without starting CUDA in this process."""

import os
from contextlib import suppress
from functools import cache
from typing import Any

import pynvml

from inference.engine.devices import Gpu


def used_memory(gpu: Gpu) -> int | None:
    """Returns what all programs have taken, or None if NVML is missing or does not know."""
    try:
        return int(pynvml.nvmlDeviceGetMemoryInfo(_handle(gpu.uuid)).used)
    except pynvml.NVMLError:
        return None


def own_memory(gpu: Gpu) -> int:
    """Returns a figure that grows with this process's memory on the GPU.

    In a container NVML may list the host's process ids, and then it is the whole GPU's figure.
    """
    with suppress(pynvml.NVMLError):
        for process in pynvml.nvmlDeviceGetComputeRunningProcesses(_handle(gpu.uuid)):
            if process.pid == os.getpid() and process.usedGpuMemory:
                return int(process.usedGpuMemory)
    return used_memory(gpu) or 0


@cache
def _handle(uuid: str) -> Any:
    """NVML numbers the GPUs in another order than CUDA, so only the UUID names the same one."""
    pynvml.nvmlInit()
    try:
        return pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}")
    except pynvml.NVMLError_NotFound:
        return pynvml.nvmlDeviceGetHandleByUUID(f"MIG-{uuid}")
