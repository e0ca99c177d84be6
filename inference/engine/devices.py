"""Which GPUs work, and which device a session gets."""

import ctypes
import json
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache

from inference.engine.report import LoadReport
from inference.errors import DeviceFull, DeviceUnreachable, LoadFailed, ServerError
from inference.schema.options import Options
from inference.system.child import call_in_child
from inference.wording import quote_all

DRIVER_LIBRARY = "libcuda.so.1"
PROBE_SECONDS = 120
# A process hands its findings down, so that no worker comes to another view than the rest.
FOUND_VARIABLE = "ORTSITE_FOUND_CUDA"


@dataclass(frozen=True)
class Gpu:
    name: str
    memory: int
    uuid: str = ""
    problem: str = ""  # why it did not work when it was tried, if that may pass


@dataclass(frozen=True)
class Cuda:
    """The GPUs in CUDA's order, or why this installation can never use any."""

    gpus: tuple[Gpu, ...] = ()
    problem: str = ""


@cache
def find_cuda() -> Cuda:
    if FOUND_VARIABLE not in os.environ:
        os.environ[FOUND_VARIABLE] = json.dumps(_probe())
    found = json.loads(os.environ[FOUND_VARIABLE])
    return Cuda(tuple(Gpu(**gpu) for gpu in found["gpus"]), found["problem"])


def _probe() -> dict[str, object]:
    try:
        ctypes.CDLL(DRIVER_LIBRARY)
        # CUDA does not survive a fork and holds GPU memory once started, so a child asks.
        return call_in_child("inference.engine.onnx.cuda_probe:probe", {}, PROBE_SECONDS)
    except OSError:
        problem = (
            f"no NVIDIA driver was found ({DRIVER_LIBRARY} is missing). Install NVIDIA's driver; "
            "in Docker, add --gpus all"
        )
    except ServerError as error:
        problem = str(error)
    return asdict(Cuda(problem=problem))


def choose_gpu(options: Options, cuda: Cuda, worker: int) -> int | None:
    """Returns the GPU to which this worker sends a session's runs, or None for the CPU."""
    if options.device == "cpu" or (options.device == "auto" and not cuda.gpus):
        return None
    if not cuda.gpus:
        raise LoadFailed(f"CUDA was asked for, but {cuda.problem}")
    wanted: int = options.cuda_options.get("device_id", worker % len(cuda.gpus))
    if wanted >= len(cuda.gpus):
        raise LoadFailed(f"GPU {wanted} was asked for, but the highest is {len(cuda.gpus) - 1}")
    return wanted


def belongs_on_cpu(options: Options, report: LoadReport) -> bool:
    """Takes the report of a load check on a GPU."""
    return options.device == "auto" and report.is_mostly_on_cpu


def retry_if_full[Result](attempt: Callable[[], Result], make_room: Callable[[], bool]) -> Result:
    """Tries once more on a GPU that had no memory left, if `make_room` says that that may help."""
    try:
        return attempt()
    except (DeviceFull, DeviceUnreachable) as error:
        # Its traceback and its cause would keep what the failed attempt has allocated.
        refusal = type(error)(str(error), error.without_values)
    if not make_room():
        raise refusal
    return attempt()


@dataclass(frozen=True)
class Placement:
    """Where a session runs on this host."""

    device: str  # such as `cpu`, `cuda:0`, or `none`
    description: str  # the same with the reason, so that `auto` says what it has picked

    def __str__(self) -> str:
        return self.description


def find_placement(options: Options, cuda: Cuda, report: LoadReport | None = None) -> Placement:
    """`report` is that of its load check on a GPU, if there has been one."""
    try:
        gpu = choose_gpu(options, cuda, worker=0)
    except LoadFailed as error:
        return Placement("none", f"none: {error}")
    if gpu is None and options.device == "cpu":
        return Placement("cpu", "cpu")
    if gpu is None:
        return Placement("cpu", "cpu (no usable GPU; see `ortsite doctor`)")
    left = quote_all(report.cpu_operators) if report else ""
    if report and belongs_on_cpu(options, report):
        return Placement("cpu", f"cpu (on the GPU, the runtime would leave {left} to the CPU)")
    device, details = f"cuda:{gpu}", cuda.gpus[gpu].name
    if len(cuda.gpus) > 1 and "device_id" not in options.cuda_options:
        device, details = "cuda", f"the workers spread over {len(cuda.gpus)} GPUs"
    if report and report.cpu_operators:
        count = sum(report.cpu_operators.values())
        details += f"; {count} of {count + report.gpu_nodes} nodes run on the CPU: {left}"
    return Placement(device, f"{device} ({details})")
