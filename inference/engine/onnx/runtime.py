"""Builds ONNX Runtime sessions from our options, and words the runtime's errors for users."""

import re
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

import onnxruntime as ort

from inference.engine.cuda.errors import device_failure
from inference.errors import LoadFailed, ProviderFailed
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

# On a CPU, the fused operator is slower than the Add and LayerNormalization that it replaces.
CPU_CONFIG_ENTRIES = {"optimization.disable_specified_optimizers": "SkipLayerNormFusion"}

# An arena can then give back all that it has, and weights go when their model is unloaded.
WEIGHTS_OUTSIDE_ARENA = {"session.use_device_allocator_for_initializers": "1"}
RECORD_PLACEMENT = {"session.record_ep_graph_assignment_info": "1"}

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
    if gpu is None:
        options = options.with_default_entries(CPU_CONFIG_ENTRIES)
    else:
        _preload_cuda_libraries()
        options = options.with_default_entries(WEIGHTS_OUTSIDE_ARENA)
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


def nodes_by_device(session: ort.InferenceSession) -> tuple[Counter[str], Counter[str]]:
    """Counts the operators on the CPU and on the GPU, for a session with RECORD_PLACEMENT."""
    on_cpu, on_gpu = Counter[str](), Counter[str]()
    for part in session.get_provider_graph_assignment_info():
        side = on_gpu if part.ep_name == CUDA_PROVIDER else on_cpu
        side.update(node.op_type for node in part.get_nodes())
    return on_cpu, on_gpu


def run_options() -> ort.RunOptions:
    options = ort.RunOptions()
    options.log_severity_level = 4  # A failed run would otherwise log the caller's values.
    return options


def shrinking(gpu: int | None) -> ort.RunOptions:
    """An arena keeps its peak until a run with these options asks it not to."""
    options, arena = run_options(), "cpu:0" if gpu is None else f"gpu:{gpu}"
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", arena)
    return options


def explain(error: Exception) -> str:
    """Returns the runtime's message, without its status codes and the places in its own source."""
    text = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(error))
    text = re.sub(r"Load model from .*? failed:", "", text)
    text = re.sub(r"/\S+\.(?:cc|h|cpp|cu):\d+ [^(\n]{0,300}\((?:[^()]|\([^()]*\))*\)", "", text)
    text = re.sub(r"(?: const)? \[with [^\]]*\]", "", text)
    return shorten(" ".join(text.split()).rstrip("."), 1000)


def is_out_of_memory(error: Exception) -> bool:
    """Says whether an allocator refused. The same words are used for the CPU's and for a GPU's."""
    pattern = r"Failed to allocate|bad_alloc|Available memory of \d+ is smaller|[Ii]nteger overflow"
    return isinstance(error, MemoryError) or bool(re.search(pattern, str(error)))
