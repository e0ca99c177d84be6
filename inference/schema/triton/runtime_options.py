"""Translates a config's batching, and its settings for ONNX Runtime, into a preset's options."""

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import Any

from inference.errors import blaming, unexpected
from inference.schema.options import CUDA_OPTIONS, PRESET_OPTIONS, StoredOptions, overlay
from inference.wording import quote, quote_all

MOST_ROWS, LONGEST_WAIT_MS = 65536, 10_000
GRAPH_LEVELS = {-1: "basic", 1: "extended", 2: "disable"}  # Any other is all optimisations.
CUDA_ACCELERATOR = "optimization.execution_accelerators.gpu_execution_accelerator.cuda"
DEVICE_ALLOCATOR = "session.use_device_allocator_for_initializers"
FLAGS = {"1": True, "true": True, "on": True, "0": False, "false": False, "off": False}


def _one_of(choices: Mapping[str, object]) -> Callable[[str], object]:
    def choose(text: str) -> object:
        if (key := text.strip().lower()) not in choices:
            raise unexpected("its value", f"one of {quote_all(choices)}", quote(text))
        return choices[key]

    return choose


def _numbered(*names: str) -> Callable[[str], object]:
    return _one_of({str(number): name for number, name in enumerate(names)})


def _count(text: str) -> int:
    """As in Triton, a count below 1 leaves the choice to the runtime."""
    try:
        return max(int(text), 0)
    except ValueError:
        raise unexpected("its value", "an integer", quote(text)) from None


_flag = _one_of(FLAGS)
# By a parameter's key: the option's group, its name, and how the parameter's text is read.
PARAMETERS: dict[str, tuple[str, str, Callable[[str], object]]] = {
    "intra_op_thread_count": ("session_options", "intra_op_num_threads", _count),
    "inter_op_thread_count": ("session_options", "inter_op_num_threads", _count),
    "execution_mode": ("session_options", "execution_mode", _numbered("sequential", "parallel")),
    "enable_mem_arena": ("session_options", "enable_cpu_mem_arena", _flag),
    "enable_mem_pattern": ("session_options", "enable_mem_pattern", _flag),
    DEVICE_ALLOCATOR: ("session_options", "config_entries", lambda text: {DEVICE_ALLOCATOR: text}),
    "cudnn_conv_algo_search": (
        *("cuda_options", "cudnn_conv_algo_search"),
        _numbered("EXHAUSTIVE", "HEURISTIC", "DEFAULT"),
    ),
    "arena_extend_strategy": (
        *("cuda_options", "arena_extend_strategy"),
        _numbered("kNextPowerOfTwo", "kSameAsRequested"),
    ),
    "gpu_mem_limit": ("cuda_options", "gpu_mem_limit", _count),
    "do_copy_in_default_stream": ("cuda_options", "do_copy_in_default_stream", _flag),
}


def options_by_field(config: Any) -> dict[str, StoredOptions]:
    """Raises BadRequest for a value that its option cannot take."""
    found: dict[str, StoredOptions] = {}
    for path, options in _translate(config):
        with blaming(path):
            found[path] = PRESET_OPTIONS.clean(options, "its option")
    return found


def options_of(config: Any) -> StoredOptions:
    return reduce(overlay, options_by_field(config).values(), {})


def _translate(config: Any) -> Iterator[tuple[str, StoredOptions]]:
    # Triton batches with no scheduler named, too. Here that is done only where it is proved safe.
    if config.max_batch_size > 0:
        yield "max_batch_size", {"max_batch_size": min(config.max_batch_size, MOST_ROWS)}
        if microseconds := config.dynamic_batching.max_queue_delay_microseconds:
            wait = {"max_batch_wait_ms": min(microseconds / 1000, LONGEST_WAIT_MS)}
            yield "dynamic_batching.max_queue_delay_microseconds", wait
    if level := config.optimization.graph.level:
        chosen = {"graph_optimization_level": GRAPH_LEVELS.get(level, "all")}
        yield "optimization.graph.level", {"session_options": chosen}
    for key in sorted(PARAMETERS.keys() & config.parameters):
        group, name, read = PARAMETERS[key]
        with blaming(path := f"parameters.{key}"):
            value = read(config.parameters[key].string_value)
        yield path, {group: {name: value}}
    for accelerator in config.optimization.execution_accelerators.gpu_execution_accelerator:
        if accelerator.name == "cuda":
            # Triton overrides a device_id here with the instance group's.
            for key in sorted(
                CUDA_OPTIONS.fields.keys() & set(accelerator.parameters) - {"device_id"}
            ):
                stated = {key: accelerator.parameters[key]}
                yield f"{CUDA_ACCELERATOR}.{key}", {"cuda_options": stated}
