"""Which GPUs work, and which device a session gets."""

import ctypes
from dataclasses import dataclass
from functools import cache

from inference.errors import LoadFailed
from inference.schema.options import Options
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


def choose_gpu(options: Options, cuda: Cuda, worker: int) -> int | None:
    """Returns the GPU on which this worker runs a session, or None for the CPU."""
    if options.device == "cpu" or (options.device == "auto" and not cuda.gpus):
        return None
    if not cuda.gpus:
        raise LoadFailed(f"CUDA was asked for, but {cuda.problem}")
    wanted: int = options.cuda_options.get("device_id", worker % len(cuda.gpus))
    if wanted >= len(cuda.gpus):
        raise LoadFailed(f"GPU {wanted} was asked for, but the highest is {len(cuda.gpus) - 1}")
    return wanted


@dataclass(frozen=True)
class Placement:
    """Where a session runs on this host."""

    device: str  # such as `cpu`, `cuda:0`, or `none`
    description: str  # the same with the reason, so that `auto` says what it has picked

    def __str__(self) -> str:
        return self.description


def find_placement(options: Options, cuda: Cuda) -> Placement:
    try:
        gpu = choose_gpu(options, cuda, worker=0)
    except LoadFailed as error:
        return Placement("none", f"none: {error}")
    if gpu is None and options.device == "cpu":
        return Placement("cpu", "cpu")
    if gpu is None:
        return Placement("cpu", "cpu (no usable GPU; see `ortsite doctor`)")
    if len(cuda.gpus) > 1 and "device_id" not in options.cuda_options:
        return Placement("cuda", f"cuda (the workers spread over {len(cuda.gpus)} GPUs)")
    return Placement(f"cuda:{gpu}", f"cuda:{gpu} ({cuda.gpus[gpu].name})")
