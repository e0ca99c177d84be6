"""The CPUs and memory that this process may use. ONNX Runtime's defaults ignore both limits."""

import ctypes
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8


def usable_cpus() -> int:
    affinity = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    limits = [len(affinity) or os.cpu_count() or 1]
    for folder in _cgroups("cpu"):
        quota = _numbers(folder / "cpu.max") or (
            _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        )
        if len(quota) == 2:
            limits.append(math.ceil(quota[0] / quota[1]))
    return min(limits)


def usable_memory() -> int:
    limits = [int(psutil.virtual_memory().total)]
    for folder in _cgroups("memory"):
        limits += _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")
    return min(limits)


def tune_allocator() -> None:
    """Reuses freed buffers. glibc would give each back, and fault in 1,400 new pages an image."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(M_TRIM_THRESHOLD, 512 * 2**20)  # Housekeeping trims once the worker is idle.
        # A thread's own arena is trimmed whatever the threshold, and keeps its own spare memory.
        mallopt(M_ARENA_MAX, 1)


def return_free_memory() -> None:
    """glibc keeps what has been freed, unless it is asked to give it back."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _cgroups(controller: str) -> Iterator[Path]:
    """Returns this process's control group and those above it, in both cgroup versions."""
    with suppress(OSError):
        for line in CGROUP_MEMBERSHIP.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(name.lstrip("/"))
                for ancestor in (group, *group.parents):
                    yield CGROUP_ROOT / controllers / ancestor


def _numbers(path: Path) -> list[int]:
    """Returns the positive numbers in a cgroup file.

    "max" and -1, which mean no limit, are left out.
    """
    try:
        return [int(word) for word in path.read_text().split() if word.isdigit()]
    except OSError:
        return []
