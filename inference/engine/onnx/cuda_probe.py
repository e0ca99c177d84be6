"""Runs in a child process: lists the GPUs, and proves that ONNX Runtime can compute on each."""

import ctypes
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any
from uuid import UUID

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper

from inference.engine.cuda.errors import device_failure, is_unsupported_architecture
from inference.engine.devices import DRIVER_LIBRARY, Cuda, Gpu
from inference.engine.onnx.runtime import CUDA_PROVIDER, VERSION, explain, open_session
from inference.engine.onnx.small_models import make_model
from inference.errors import DeviceFull, DeviceLost, LoadFailed, Unavailable
from inference.schema.options import Options

MAJOR, MINOR = 75, 76  # the driver's numbers for the two parts of a compute capability
PASSING = (DeviceFull, DeviceLost)
# Each can be missing, or lack code for a GPU, while the others work. Ones give these answers.
TESTS = {"cuBLAS": ("MatMul", 2), "cuDNN": ("Conv", 4), "the runtime's own kernels": ("Add", 2)}


def probe() -> Iterator[dict[str, Any]]:
    """Raises LoadFailed for what only a change to the installation could mend."""
    listed = list_gpus(ctypes.CDLL(DRIVER_LIBRARY))
    if CUDA_PROVIDER not in ort.get_available_providers():
        raise LoadFailed(
            "the installed ONNX Runtime has no CUDA provider. Uninstall onnxruntime, then "
            "reinstall onnxruntime-gpu"
        )
    # If the test hangs or crashes, the host still has these GPUs.
    yield asdict(Cuda(tuple(replace(gpu, problem="its test did not end") for gpu, _ in listed)))
    gpus = (
        replace(gpu, problem=_test(index, gpu.name, architecture))
        for index, (gpu, architecture) in enumerate(listed)
    )
    yield asdict(Cuda(tuple(gpus)))


def list_gpus(driver: ctypes.CDLL) -> list[tuple[Gpu, str]]:
    """Returns each with its architecture. The driver applies CUDA_VISIBLE_DEVICES and MIG."""

    def call(function: str, *arguments: Any) -> None:
        if status := getattr(driver, function)(*arguments):
            reason = ctypes.c_char_p()
            driver.cuGetErrorString(status, ctypes.byref(reason))
            raise LoadFailed(
                f"NVIDIA's driver says: {(reason.value or b'unknown error').decode()}. "
                "Check nvidia-smi and CUDA_VISIBLE_DEVICES"
            )

    count, device, major, minor = (ctypes.c_int() for _ in range(4))
    memory = ctypes.c_size_t()
    name, uuid = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    call("cuInit", 0)
    call("cuDeviceGetCount", ctypes.byref(count))
    gpus = []
    for index in range(count.value):
        call("cuDeviceGet", ctypes.byref(device), index)
        call("cuDeviceGetName", name, len(name), device)
        call("cuDeviceGetUuid_v2", uuid, device)
        call("cuDeviceTotalMem_v2", ctypes.byref(memory), device)
        call("cuDeviceGetAttribute", ctypes.byref(major), MAJOR, device)
        call("cuDeviceGetAttribute", ctypes.byref(minor), MINOR, device)
        gpu = Gpu(name.value.decode(), memory.value, str(UUID(bytes=uuid.raw)))
        gpus.append((gpu, f"sm_{major.value}{minor.value}"))
    return gpus


def _test(index: int, name: str, architecture: str) -> str:
    """Returns "", or a failure that may pass, such as that the GPU is full."""
    for part, (operator, expected) in TESTS.items():
        try:
            answer = _run(operator, index)
        except LoadFailed:
            raise
        except Exception as error:  # The runtime's exceptions share no base class.
            cause = error.__cause__ if isinstance(error.__cause__, Exception) else error
            if is_unsupported_architecture(cause):
                raise LoadFailed(
                    f"the architecture of the {name}, {architecture}, is not supported by {part} "
                    f"in ONNX Runtime {VERSION}. Install a build that has code for it"
                ) from None
            if not isinstance(error, Unavailable) and device_failure(error) not in PASSING:
                raise LoadFailed(f"a test of {part} failed: {explain(error)}") from None
            return f"a test of {part} failed: {explain(error)}"
        if not np.all(answer == expected):
            raise LoadFailed(f"a test of {part} gave a wrong answer on the {name}")
    return ""


def _run(operator: str, gpu: int) -> Any:
    shape = [1, 1, 2, 2]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)
    # At this opset, every release has a CUDA kernel for each of them.
    model = make_model([helper.make_node(operator, ["x", "x"], ["y"])], [x], [y], opset=17)
    session = open_session(model.SerializeToString(), Options(), gpu, threads=1)
    return session.run(None, {"x": np.ones(shape, np.float32)})[0]
