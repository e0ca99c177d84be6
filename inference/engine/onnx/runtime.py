"""Builds ONNX Runtime sessions from our options, and words the runtime's errors for users."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import onnxruntime as ort

from inference.errors import DeviceFull, DeviceLost, LoadFailed, ProviderFailed, Unavailable
from inference.schema.options import EXECUTION_MODES, EXECUTION_ORDERS, OPTIMIZATION_LEVELS, Options
from inference.wording import shorten

CUDA_PROVIDER = "CUDAExecutionProvider"
CPU_PROVIDER = "CPUExecutionProvider"
VERSION: str = ort.__version__

ENUMS = {
    "graph_optimization_level": (ort.GraphOptimizationLevel, OPTIMIZATION_LEVELS),
    "execution_mode": (ort.ExecutionMode, EXECUTION_MODES),
    "execution_order": (ort.ExecutionOrder, EXECUTION_ORDERS),
}

# Threads that spin between runs take the CPUs from other workers and other models.
DEFAULT_CONFIG_ENTRIES = {
    "session.force_spinning_stop": "1",
    "session.inter_op.allow_spinning": "0",
}

# After these, every call in the process fails: an uncorrectable ECC error, an illegal address, a
# launch timeout, a destroyed context, a device-side assert, and the hardware and launch faults.
STICKY_CUDA_ERROR = re.compile(r"CUDA failure (214|700|702|709|710|71[4-9]|999)\b")

HINTS = {
    "is not a registered function/op": "If that is a custom operator, name its library in the "
    "`extensions` option",
    "locale": "Install that locale: on Debian, `apt-get install locales-all`",
    "Unsupported model IR version": f"Export it with an ir_version that {VERSION} can load",
}


def open_session(
    model: Path | bytes, options: Options, gpu: int | None, threads: int
) -> ort.InferenceSession:
    """Loads a model on exactly the device asked for. `threads` applies unless the options say."""
    providers: list[Any] = [CPU_PROVIDER]
    if gpu is not None:
        _preload_cuda_libraries()
        providers.insert(0, (CUDA_PROVIDER, cuda_provider_options(options, gpu)))
    try:
        session = ort.InferenceSession(
            model,
            _session_options(options, threads),
            providers,
            enable_fallback=False,
            read_config_from_model=False,
        )
    except Exception as error:  # The runtime's exceptions share no base class.
        reason = explain(error)
        if gpu is not None and (kind := device_failure(error)):
            raise kind(f"loading failed on its device: {reason}") from error
        if isinstance(model, Path):
            reason = reason.replace(f"{model.parent}/", "")
        hints = "".join(f". {hint}" for sign, hint in HINTS.items() if sign in reason)
        raise LoadFailed(f"ONNX Runtime cannot load the model: {reason}{hints}") from error
    # Even with its fallback off, the runtime drops a provider that fails to start.
    if gpu is not None and CUDA_PROVIDER not in session.get_providers():
        raise ProviderFailed(
            "ONNX Runtime's CUDA provider did not start. Install NVIDIA's libraries with "
            '`pip install "onnxruntime-gpu[cuda,cudnn]"`, and a driver that supports them'
        )
    return session


def cuda_provider_options(options: Options, gpu: int) -> dict[str, str]:
    chosen = {"use_tf32": False, **options.cuda_options, "device_id": gpu}
    return {
        name: str(int(value) if isinstance(value, bool) else value)
        for name, value in chosen.items()
    }


@cache
def _preload_cuda_libraries() -> None:
    ort.preload_dlls()


def _session_options(options: Options, threads: int) -> ort.SessionOptions:
    chosen = dict(options.session_options)
    built = ort.SessionOptions()
    built.log_severity_level = 3
    for name in ("intra_op_num_threads", "inter_op_num_threads"):
        chosen[name] = chosen.get(name) or threads
    for name, size in chosen.pop("free_dimension_overrides", {}).items():
        built.add_free_dimension_override_by_name(name, size)
    for name, value in (DEFAULT_CONFIG_ENTRIES | chosen.pop("config_entries", {})).items():
        built.add_session_config_entry(name, value)
    for name, value in chosen.items():
        if name in ENUMS:
            enum, members = ENUMS[name]
            value = getattr(enum, members[value])
        setattr(built, name, value)
    for library in options.extensions:
        built.register_custom_ops_library(library)
    return built


def run_options() -> ort.RunOptions:
    options = ort.RunOptions()
    options.log_severity_level = 4  # A failed run would otherwise log the caller's values.
    return options


def explain(error: Exception) -> str:
    """Returns the runtime's message, without its status codes and the places in its own source."""
    text = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(error))
    text = re.sub(r"Load model from .*? failed:", "", text)
    text = re.sub(r"/\S+\.(?:cc|h|cpp|cu):\d+ [^(\n]{0,300}\((?:[^()]|\([^()]*\))*\)", "", text)
    text = re.sub(r"(?: const)? \[with [^\]]*\]", "", text)
    return shorten(" ".join(text.split()).rstrip("."), 1000)


def device_failure(error: Exception) -> type[Unavailable] | None:
    """Returns the kind of a GPU's failure, if it is not the request's or the model's fault."""
    text = str(error)
    if type(error).__name__ == "DeviceReset" or STICKY_CUDA_ERROR.search(text):
        return DeviceLost
    if is_out_of_memory(error) or re.search(r"CUDA failure 2\b|_STATUS_ALLOC_FAILED", text):
        return DeviceFull
    is_provider_s = type(error).__name__ == "EPFail" or re.search(
        r"(CUDA|CUDNN|CUBLAS) (failure|error)", text
    )
    return Unavailable if is_provider_s else None


def is_out_of_memory(error: Exception) -> bool:
    """Says whether an allocator refused. The same words are used for the CPU's and for a GPU's."""
    pattern = r"Failed to allocate|bad_alloc|Available memory of \d+ is smaller|[Ii]nteger overflow"
    return isinstance(error, MemoryError) or bool(re.search(pattern, str(error)))
