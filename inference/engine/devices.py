"""Which GPUs work, and which device a session gets."""

import ctypes
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from inference.errors import LoadFailed
from inference.system.child import call_in_child

DRIVER_LIBRARY = "libcuda.so.1"
PROBE_SECONDS = 120


@dataclass(frozen=True)
class Gpu:
    name: str
    memory: int


@dataclass(frozen=True)
class Cuda:
    """The usable GPUs in CUDA's order, or why there are none."""

    gpus: tuple[Gpu, ...] = ()
    problem: str = ""


@cache
def find_cuda() -> Cuda:
    try:
        ctypes.CDLL(DRIVER_LIBRARY)
    except OSError:
        return Cuda(
            problem=f"no NVIDIA driver was found ({DRIVER_LIBRARY} is missing). Install NVIDIA's "
            "driver; in Docker, add --gpus all"
        )
    # CUDA does not survive a fork and holds GPU memory once started, so a child does the asking.
    try:
        found = call_in_child("inference.engine.onnx.cuda_probe:probe", {}, PROBE_SECONDS)
    except LoadFailed as error:
        return Cuda(problem=str(error))
    return Cuda(tuple(Gpu(**gpu) for gpu in found["gpus"]))


def choose_gpu(options: Mapping[str, Any], cuda: Cuda, worker: int) -> int | None:
    """The GPU on which this worker runs a session, or None for the CPU."""
    if options["device"] == "cpu" or (options["device"] == "auto" and not cuda.gpus):
        return None
    if not cuda.gpus:
        raise LoadFailed(f"CUDA was asked for, but {cuda.problem}")
    wanted: int = options.get("cuda_options", {}).get("device_id", worker % len(cuda.gpus))
    if wanted >= len(cuda.gpus):
        raise LoadFailed(f"GPU {wanted} was asked for, but the highest is {len(cuda.gpus) - 1}")
    return wanted


def describe_device(options: Mapping[str, Any], cuda: Cuda) -> str:
    """Where a session runs on this host and whether `auto` settled for the CPU."""
    try:
        gpu = choose_gpu(options, cuda, worker=0)
    except LoadFailed as error:
        return f"none: {error}"
    if gpu is None:
        return "cpu" if options["device"] == "cpu" else "cpu (no usable GPU; see `ortsite doctor`)"
    if len(cuda.gpus) > 1 and "device_id" not in options.get("cuda_options", {}):
        return f"cuda (the workers spread over {len(cuda.gpus)} GPUs)"
    return f"cuda:{gpu} ({cuda.gpus[gpu].name})"
