"""Runs in a child process: lists the GPUs, and proves that ONNX Runtime can compute on one."""

import ctypes
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper

from inference.engine.devices import DRIVER_LIBRARY
from inference.engine.onnx.runtime import CUDA_PROVIDER, explain, open_session
from inference.engine.onnx.small_models import make_model
from inference.errors import LoadFailed
from inference.schema.options import Options


def probe() -> Iterator[dict[str, Any]]:
    gpus = list_gpus(ctypes.CDLL(DRIVER_LIBRARY))
    if CUDA_PROVIDER not in ort.get_available_providers():
        raise LoadFailed(
            "the installed ONNX Runtime has no CUDA provider. Uninstall onnxruntime, then "
            "reinstall onnxruntime-gpu"
        )
    run_a_convolution()
    yield {"gpus": gpus}


def list_gpus(driver: ctypes.CDLL) -> list[dict[str, Any]]:
    """Asks the driver, which applies CUDA_VISIBLE_DEVICES and MIG just as it will for a session."""

    def call(function: str, *arguments: Any) -> None:
        if status := getattr(driver, function)(*arguments):
            reason = ctypes.c_char_p()
            driver.cuGetErrorString(status, ctypes.byref(reason))
            raise LoadFailed(
                f"NVIDIA's driver says: {(reason.value or b'unknown error').decode()}. "
                "Check nvidia-smi and CUDA_VISIBLE_DEVICES"
            )

    count, device, memory = ctypes.c_int(), ctypes.c_int(), ctypes.c_size_t()
    name = ctypes.create_string_buffer(256)
    call("cuInit", 0)
    call("cuDeviceGetCount", ctypes.byref(count))
    gpus = []
    for index in range(count.value):
        call("cuDeviceGet", ctypes.byref(device), index)
        call("cuDeviceGetName", name, len(name), device)
        call("cuDeviceTotalMem_v2", ctypes.byref(memory), device)
        gpus.append({"name": name.value.decode(), "memory": memory.value})
    return gpus


def run_a_convolution() -> None:
    """A convolution needs cuDNN as well as CUDA itself, so this finds either one missing."""
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1] * 4) for name in "xy")
    model = make_model([helper.make_node("Conv", ["x", "x"], ["y"])], [x], [y])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        onnx.save(model, path)
        session = open_session(path, Options(), gpu=0, threads=1)
    try:
        session.run(None, {"x": np.ones([1] * 4, np.float32)})
    except Exception as error:
        raise LoadFailed(f"a test run on the GPU failed: {explain(error)}") from error
