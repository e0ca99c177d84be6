"""Stand-ins for libcuda.so.1 and libnvidia-ml.so.1. They take ctypes' own arguments."""

# ruff: noqa: N802

import ctypes
import os
from typing import Any
from uuid import UUID

from benchmarks.simulated_gpu.cards import Cards, Memory

NAME = "Simulated GPU"
OUT_OF_MEMORY, NO_DEVICE = 2, 100
REASONS = {OUT_OF_MEMORY: b"out of memory", NO_DEVICE: b"no CUDA-capable device is detected"}
MAJOR, MINOR = 75, 76
NVML_NOT_FOUND, NVML_INSUFFICIENT_SIZE, NVML_DRIVER_NOT_LOADED = 6, 7, 9


def uuid_of(gpu: int) -> UUID:
    return UUID(int=0x51D << 100 | gpu)


def _give(reference: Any, value: object) -> int:
    reference._obj.value = value
    return 0


class Driver:
    def __init__(self, cards: Cards) -> None:
        self._cards, self._gpu = cards, 0
        self._blocks: list[Memory] = []

    def cuInit(self, flags: int) -> int:
        return NO_DEVICE if os.environ.get("CUDA_VISIBLE_DEVICES") == "" else 0

    def cuGetErrorString(self, status: int, text: Any) -> int:
        return _give(text, REASONS[status])

    def cuDeviceGetCount(self, count: Any) -> int:
        return _give(count, self._cards.settings.count)

    def cuDeviceGet(self, device: Any, index: int) -> int:
        return _give(device, index)

    def cuDeviceGetName(self, name: Any, length: int, device: ctypes.c_int) -> int:
        name.value = NAME.encode()
        return 0

    def cuDeviceGetUuid_v2(self, uuid: Any, device: ctypes.c_int) -> int:
        uuid.raw = uuid_of(device.value).bytes
        return 0

    def cuDeviceTotalMem_v2(self, size: Any, device: ctypes.c_int) -> int:
        return _give(size, self._cards.settings.memory)

    def cuDeviceGetAttribute(self, value: Any, attribute: int, device: ctypes.c_int) -> int:
        major, minor = divmod(self._cards.settings.architecture, 10)
        return _give(value, {MAJOR: major, MINOR: minor}[attribute])

    def cuDevicePrimaryCtxRetain(self, context: Any, device: ctypes.c_int) -> int:
        is_made = self._cards.make_context(device.value)
        return _give(context, device.value + 1) if is_made else OUT_OF_MEMORY

    def cuCtxSetCurrent(self, context: Any) -> int:
        self._gpu = context.value - 1
        return 0

    def cuMemGetInfo_v2(self, free: Any, total: Any) -> int:
        _give(free, self._cards.free(self._gpu))
        return _give(total, self._cards.settings.memory)

    def cuMemAlloc_v2(self, address: Any, size: ctypes.c_size_t) -> int:
        block = Memory(self._cards, self._gpu)
        if not block.resize(size.value):
            return OUT_OF_MEMORY
        self._blocks.append(block)
        return _give(address, len(self._blocks))


class Nvml:
    """A handle's address is its GPU's number, plus one."""

    def __init__(self, cards: Cards) -> None:
        self._cards = cards

    def nvmlInitWithFlags(self, flags: int) -> int:
        return 0 if self._cards.settings.has_nvml else NVML_DRIVER_NOT_LOADED

    def nvmlSystemGetDriverVersion(self, text: Any, length: object) -> int:
        text.value = b"simulated"
        return 0

    def nvmlDeviceGetHandleByUUID(self, uuid: ctypes.c_char_p, handle: Any) -> int:
        for gpu in range(self._cards.settings.count):
            if uuid.value == f"GPU-{uuid_of(gpu)}".encode():
                ctypes.c_void_p.from_buffer(handle._obj).value = gpu + 1
                return 0
        return NVML_NOT_FOUND

    def nvmlDeviceGetMemoryInfo(self, handle: Any, reference: Any) -> int:
        memory = reference._obj
        memory.total, memory.used = self._cards.settings.memory, self._cards.used(_gpu(handle))
        memory.free = memory.total - memory.used
        return 0

    def nvmlDeviceGetComputeRunningProcesses_v3(self, handle: Any, count: Any, rows: Any) -> int:
        taken, room = self._cards.memory_by_process(_gpu(handle)), count._obj.value
        _give(count, len(taken))
        if len(taken) > room:
            return NVML_INSUFFICIENT_SIZE
        for row, (pid, size) in zip(rows or (), taken.items(), strict=False):
            row.pid, row.usedGpuMemory = pid + self._cards.settings.pid_offset, size
        return 0


def _gpu(handle: Any) -> int:
    return (ctypes.c_void_p.from_buffer(handle).value or 0) - 1
