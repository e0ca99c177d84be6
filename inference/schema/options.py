"""The one table of options. Validation, the preset form, the echo and the API schema use it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypedDict, cast

from inference.schema.option_kinds import (
    Choice,
    Flag,
    Group,
    ListOf,
    Number,
    Option,
    Table,
    Text,
    Whole,
    refusal,
)

# Our names for the members of ONNX Runtime's enums.
OPTIMIZATION_LEVELS = {
    "disable": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "layout": "ORT_ENABLE_LAYOUT",
    "all": "ORT_ENABLE_ALL",
}
EXECUTION_MODES = {"sequential": "ORT_SEQUENTIAL", "parallel": "ORT_PARALLEL"}
EXECUTION_ORDERS = {
    "default": "DEFAULT",
    "priority_based": "PRIORITY_BASED",
    "memory_efficient": "MEMORY_EFFICIENT",
}

SESSION_OPTIONS = Group(
    "ONNX Runtime's SessionOptions.",
    {
        "intra_op_num_threads": Whole(
            "Threads for one run. Unset or 0: every usable CPU for a lone request, one when busy.",
            highest=1024,
        ),
        "inter_op_num_threads": Whole("Threads for branches, in parallel mode.", highest=1024),
        "execution_mode": Choice("Whether branches run side by side.", tuple(EXECUTION_MODES)),
        "execution_order": Choice("The order in which nodes run.", tuple(EXECUTION_ORDERS)),
        "graph_optimization_level": Choice(
            "How far the graph is rewritten when it loads.",
            tuple(OPTIMIZATION_LEVELS),
            {"disabled": "disable", "off": "disable"},
        ),
        "enable_cpu_mem_arena": Flag("Keep freed memory for the next run."),
        "enable_mem_pattern": Flag("Plan memory ahead for shapes that were seen before."),
        "enable_mem_reuse": Flag("Let a run reuse buffers between nodes."),
        "use_deterministic_compute": Flag("Prefer GPU kernels whose results repeat exactly."),
        "log_severity_level": Whole("0 is verbose, 4 is fatal errors only.", highest=4),
        "log_verbosity_level": Whole("Detail at severity 0, in debug builds of the runtime."),
        "logid": Text("The session's name in the runtime's log."),
        "enable_profiling": Flag("Each worker writes a profile when the session is unloaded."),
        "profile_file_prefix": Text("Start of the profiles' path, in the data folder."),
        "optimized_model_filepath": Text("Save the optimised graph here, in the data folder."),
        "free_dimension_overrides": Table("Fixed sizes for named axes.", Whole(lowest=1)),
        "config_entries": Table("Passed to the runtime as they are."),
    },
)

_POINTER = "it takes a memory address"
CUDA_OPTIONS = Group(
    "Options of the CUDA execution provider.",
    {
        "device_id": Whole("The GPU. Unset: the workers spread over all GPUs.", highest=255),
        "use_tf32": Flag("Faster, but about 1e-3 off the CPU's results. Off unless set."),
        "gpu_mem_limit": Whole("Bytes for the session's memory arena.", 1, 2**64 - 1),
        "arena_extend_strategy": Choice(
            "How the arena grows.", ("kNextPowerOfTwo", "kSameAsRequested")
        ),
        "cudnn_conv_algo_search": Choice(
            "How convolution algorithms are chosen.", ("EXHAUSTIVE", "HEURISTIC", "DEFAULT")
        ),
        "cudnn_conv_use_max_workspace": Flag("Let convolutions use as much memory as helps."),
        "cudnn_conv1d_pad_to_nc1d": Flag("Pad 1-D convolutions to [N,C,1,D]."),
        "do_copy_in_default_stream": Flag("Copy in the stream that computes."),
        "enable_cudnn": Flag("Use cuDNN."),
        "fuse_conv_bias": Flag("Fuse convolutions with their bias."),
        "prefer_nhwc": Flag("Prefer channels-last kernels."),
        "sdpa_kernel": Whole("Bit mask of the attention kernels to use."),
        "tunable_op_enable": Flag("Use tunable kernels."),
        "tunable_op_tuning_enable": Flag("Tune those kernels."),
        "tunable_op_max_tuning_duration_ms": Whole("Time limit for tuning one kernel."),
        "use_ep_level_unified_stream": Flag("One CUDA stream for all threads."),
    },
    refused={
        "enable_cuda_graph": "a CUDA graph needs fixed buffers, and would replay old inputs",
        "has_user_compute_stream": _POINTER,
        "user_compute_stream": _POINTER,
        "gpu_external_alloc": _POINTER,
        "gpu_external_free": _POINTER,
        "gpu_external_empty_cache": _POINTER,
    },
)

EXTENSIONS = ListOf("Custom-op libraries, in the extension folder.")

PRESET_OPTIONS = Group(
    fields={
        "device": Choice(
            "auto takes a GPU if there is one that suits the model. cuda fails without one.",
            ("auto", "cpu", "cuda"),
        ),
        "max_batch_size": Whole(
            "The most rows in a merged run. 1: no merging. Unset: merge where that pays.",
            lowest=1,
            highest=65536,
        ),
        "max_batch_wait_ms": Number(
            "How long each run waits for more requests. Unset: a lone caller never waits.",
            highest=10_000,
        ),
        "request_timeout": Number("Seconds, if less than --request-timeout.", 0.001, 86_400),
        "keep_warm": Flag("Load it first, and unload it only if nothing else can make room."),
        "unload_after_idle": Number("Seconds with no request, after which it is unloaded.", 0.1),
        "isolate": Flag("Run it in a process of its own, so that its crash harms no other model."),
        "extensions": EXTENSIONS,
        "session_options": SESSION_OPTIONS,
        "cuda_options": CUDA_OPTIONS,
    }
)


class Cuda(Option):
    """`false`, `true`, a device number or provider options. Normal form: false or an object."""

    def clean(self, value: Any, where: str) -> bool | dict[str, Any]:
        if value is False:
            return False
        if isinstance(value, int):
            value = {"device_id": 0 if value is True else value}
        if not isinstance(value, dict):
            raise refusal(where, "true, false, a device number or an object", value)
        return CUDA_OPTIONS.clean(value, where)

    def value_schema(self) -> dict[str, Any]:
        device = CUDA_OPTIONS.fields["device_id"].value_schema()
        return {"oneOf": [{"type": "boolean"}, device, CUDA_OPTIONS.schema()]}


_SHAPES = ListOf(item=Whole(lowest=-1), longest=32)
REQUEST_OPTIONS = Group(
    "A session's own options. They override those of its preset.",
    {
        "preset": Text("A preset's name."),
        "cuda": Cuda("false: the CPU. true: GPU 0. A number: that GPU. Or provider options."),
        "session_options": SESSION_OPTIONS,
        "extensions": EXTENSIONS,
        "ortextensions_path": Text("One more custom-op library."),
        "input_shape": Table("Narrows the declared shapes of inputs.", _SHAPES),
        "output_shape": Table(
            "Narrows the declared shapes of outputs, which must then fit.", _SHAPES
        ),
        "path": Text("The model file, in the model folder."),
    },
)


class OwnOptions(TypedDict, total=False):
    """A session's own options, as REQUEST_OPTIONS has cleaned them and as they are stored."""

    preset: str
    cuda: Literal[False] | dict[str, int | str]
    session_options: StoredOptions
    extensions: list[str]
    input_shape: dict[str, list[int]]
    output_shape: dict[str, list[int]]
    path: str


# A preset's options, as PRESET_OPTIONS has cleaned them and as they are stored.
type StoredOptions = Mapping[str, Any]


@dataclass(frozen=True)
class Options:
    """The options in effect for one session. PRESET_OPTIONS describes the fields."""

    device: str = "cpu"
    max_batch_size: int = 0
    max_batch_wait_ms: float = 0
    request_timeout: float | None = None
    keep_warm: bool = False
    unload_after_idle: float | None = None
    isolate: bool = False
    extensions: Sequence[str] = ()
    # These two go to ONNX Runtime under its own names.
    session_options: StoredOptions = field(default_factory=dict)
    cuda_options: StoredOptions = field(default_factory=dict)

    def to_json(self) -> StoredOptions:
        """Returns those that are set, in the form of a preset."""
        return {name: value for name, value in asdict(self).items() if value}

    def overridden(self, changes: StoredOptions) -> Options:
        return Options(**overlay(self.to_json(), changes))

    def with_session_options(self, **changes: object) -> Options:
        return self.overridden({"session_options": changes})

    def with_default_entries(self, entries: Mapping[str, str]) -> Options:
        """Adds config entries, except where the user has set them."""
        chosen = self.session_options.get("config_entries", {})
        return self.with_session_options(config_entries={**entries, **chosen})


def clean_request_options(option: object) -> OwnOptions:
    """Checks the `option` of a create request, and folds `ortextensions_path` into `extensions`."""
    cleaned = REQUEST_OPTIONS.clean({} if option is None else option, "option")
    libraries = cleaned.pop("extensions", [])
    if "ortextensions_path" in cleaned:
        libraries.append(cleaned.pop("ortextensions_path"))
    if libraries:
        cleaned["extensions"] = list(dict.fromkeys(libraries))
    return cast(OwnOptions, cleaned)


def resolve(
    preset: StoredOptions | None, own: OwnOptions, config: StoredOptions | None = None
) -> Options:
    """Returns the preset under a session's own options. With no preset, the CPU is used.

    `config` is what a version's config.pbtxt sets, and lies under both.
    """
    overrides = {name: value for name, value in own.items() if name in PRESET_OPTIONS.fields}
    if own.get("cuda") is False:
        overrides["device"] = "cpu"
    elif "cuda" in own:
        overrides |= {"device": "cuda", "cuda_options": own["cuda"]}
    base = Options(**overlay(config or {}, {} if preset is None else {"device": "auto", **preset}))
    return base.overridden(overrides)


def overlay(base: StoredOptions, overrides: StoredOptions) -> StoredOptions:
    merged = dict(base)
    for name, value in overrides.items():
        merged[name] = overlay(base.get(name, {}), value) if isinstance(value, dict) else value
    return merged
