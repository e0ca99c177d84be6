"""Sorts every field of a config into those that are applied, refused or ignored.

Only what is listed as applied counts as applied, so a field that is new in Triton is reported.
"""

from collections.abc import Iterator
from typing import Any

from inference.errors import BadRequest
from inference.schema.triton.messages import enum_name
from inference.schema.triton.runtime_options import options_by_field
from inference.wording import quote

ENSEMBLE = "ensemble"
BACKENDS = {"platform": ("onnxruntime_onnx", ENSEMBLE), "backend": ("onnxruntime", ENSEMBLE)}

_PORT = ("name", "data_type", "dims", "reshape")
# Each of these is applied with all that it holds.
FOR_ANY = {
    *("name", "platform", "backend", "version_policy", "max_batch_size"),
    *(f"input.{name}" for name in (*_PORT, "format", "optional")),
    *(f"output.{name}" for name in (*_PORT, "label_filename")),
}
FOR_ENSEMBLES = FOR_ANY | {"ensemble_scheduling.step"}
FOR_MODELS = FOR_ANY | {"default_model_filename", "model_warmup", "instance_group.name"}
FOR_QUEUES = {
    f"dynamic_batching.{name}"
    for name in ("preferred_batch_size", "priority_levels", "default_queue_policy")
}
FOR_LEVELS = {"dynamic_batching.default_priority_level", "dynamic_batching.priority_queue_policy"}

# Without these, callers would get other answers.
_RAGGED = "ragged batches are not supported"
REFUSED = {
    "sequence_batching": "sequences are not supported, as no state is kept between requests",
    "model_transaction_policy.decoupled": "each request gets exactly one reply",
    "model_repository_agents": "agents, which may check or decrypt the files, are not run",
    "batch_input": _RAGGED,
    "batch_output": _RAGGED,
    "input.allow_ragged_batch": _RAGGED,
}
# A field has the reason of the longest of these that it starts with.
WHY_IGNORED = {
    "cc_model_filenames": "the same file is used on every GPU",
    "dynamic_batching": "there are no batches without a max_batch_size above 0",
    "dynamic_batching.preserve_ordering": "each reply is sent as soon as it is ready",
    "dynamic_batching.default_priority_level": "there are no priority_levels",
    "dynamic_batching.priority_queue_policy": "there are no priority_levels",
    "input.optional": "the model has no default for such an input, so it must be sent",
    "instance_group": "all runs share one copy of the model, and --workers limits them",
    "instance_group.gpus": "a version is on one GPU, or else its workers spread over all",
    "instance_group.kind": "a version runs on one kind of device",
    "max_batch_size": "not every input and output of the model begins with a batch axis",
    "metric_tags": "/metrics has its own names and labels",
    "model_metrics": "/metrics has its own names and labels",
    "model_operations": "name the library in a preset's `extensions`",
    "optimization": "ONNX Runtime has no such setting here",
    "optimization.execution_accelerators": "models run on ONNX Runtime's CPU or CUDA provider",
    "output.dims": "the model declares another shape, and its own is used",
    "parameters": "no setting here corresponds to it",
    "response_cache": "there is no cache, so every request is run",
}
WHY_IN_ENSEMBLE = "an ensemble only calls its steps, which have their own settings"
WHY_ELSE = "it has no meaning for an ONNX model here"


class Unservable(BadRequest):
    """A config asks for what is not supported, or describes another model than its own."""


def is_ensemble(config: Any) -> bool:
    return bool(config.platform == ENSEMBLE or config.HasField("ensemble_scheduling"))


def check_supported(config: Any) -> None:
    """Raises Unservable for what can be told from the config alone."""
    for field, ours in BACKENDS.items():
        if (named := getattr(config, field)) and named not in ours:
            raise Unservable(
                f"its {field} is {quote(named)}, and only ONNX models and their ensembles can be "
                "served"
            )
    for path, reason in REFUSED.items():
        if _is_set(config, path):
            raise Unservable(f"{path}: {reason}")
    if config.max_batch_size < 0:
        raise Unservable("max_batch_size must be from 0 up")
    batching = config.dynamic_batching
    if levels := batching.priority_levels:
        for level in (batching.default_priority_level, *batching.priority_queue_policy):
            if not 1 <= level <= levels:
                raise Unservable(
                    "dynamic_batching: default_priority_level, and each key of "
                    f"priority_queue_policy, must be from 1 to {levels}, got {level}"
                )
    try:
        options_by_field(config)
    except BadRequest as error:
        raise Unservable(str(error)) from None


def _is_set(owner: Any, path: str) -> bool:
    name, _, rest = path.partition(".")
    for field, value in owner.ListFields():
        if field.name == name:
            items = value if field.is_repeated else [value]
            return not rest or any(_is_set(item, rest) for item in items)
    return False


def device_kind(config: Any) -> str | None:
    """Returns "cpu" or "cuda" if every instance group asks for it."""
    kinds = {enum_name(group, "kind") for group in config.instance_group}
    return {"KIND_CPU": "cpu", "KIND_GPU": "cuda"}.get(kinds.pop()) if len(kinds) == 1 else None


def only_gpu(config: Any) -> int | None:
    named = {gpu for group in config.instance_group for gpu in group.gpus or [None]}
    return named.pop() if len(named) == 1 and device_kind(config) == "cuda" else None


def ignored_fields(config: Any) -> list[str]:
    """Returns the path of each field that is set, and that nothing here acts on."""
    applied = FOR_ENSEMBLES
    if not is_ensemble(config):
        applied = FOR_MODELS | options_by_field(config).keys() | FOR_QUEUES
        if config.dynamic_batching.priority_levels:
            applied |= FOR_LEVELS
        if config.max_batch_size <= 0:
            applied -= {"dynamic_batching.preferred_batch_size"}
        if device_kind(config):
            applied |= {"instance_group.kind"}
        if only_gpu(config) is not None:
            applied |= {"instance_group.gpus"}
    found = list(_unapplied(config, "", applied))
    if config.HasField("dynamic_batching") and config.max_batch_size <= 0:
        found += [] if config.dynamic_batching.ListFields() else ["dynamic_batching"]
    return list(dict.fromkeys(found))


def _unapplied(owner: Any, within: str, applied: set[str]) -> Iterator[str]:
    for field, value in owner.ListFields():
        path, kind = within + field.name, field.message_type
        if path in applied:
            continue
        if field.name == "parameters":
            yield from (f"{path}.{key}" for key in sorted(value) if f"{path}.{key}" not in applied)
        elif field.name.endswith("_execution_accelerator"):
            for each in value:
                name = f"{path}.{each.name}"
                if each.name == "cuda" and "default_model_filename" in applied:
                    keys = (f"{name}.{key}" for key in sorted(each.parameters))
                    yield from (key for key in keys if key not in applied)
                else:
                    yield name
        elif kind is None or kind.GetOptions().map_entry:
            yield path
        else:
            items = value if field.is_repeated else [value]
            inner = [each for item in items for each in _unapplied(item, f"{path}.", applied)]
            is_opened = path.startswith("optimization") or any(
                each.startswith(f"{path}.") for each in applied
            )
            # A message with nothing set in it, such as a cache that is off, asks for nothing.
            yield from inner if is_opened else [path] if inner else []


def why_ignored(path: str, is_of_ensemble: bool = False) -> str:
    if is_of_ensemble:
        return WHY_IN_ENSEMBLE
    while path and path not in WHY_IGNORED:
        path = path.rpartition(".")[0]
    return WHY_IGNORED.get(path, WHY_ELSE)
