"""A served version as the Open Inference Protocol shows it. Inexpressible ports are left out."""

from collections.abc import Iterable, Iterator
from typing import Any

from django.conf import settings

from inference import VERSION
from inference.catalogue.served_version import ServedVersion
from inference.schema.element_types import Array
from inference.schema.signature import Port
from inference.schema.triton.messages import config_of
from inference.schema.triton.view import Reshape, data_type_of
from inference.system.counters import Column, Totals

PLATFORM, BACKEND = "onnxruntime_onnx", "onnxruntime"
EXTENSIONS = [
    *("binary_tensor_data", "classification", "model_configuration", "model_repository"),
    *("model_repository(unload_dependents)", "parameters", "schedule_policy", "statistics"),
]


def describe_server() -> dict[str, object]:
    """Some of Triton's clients stop at any other name, so a server of its repository takes that."""
    name = "triton" if any(settings.MODEL_DIR.glob("*/config.pbtxt")) else "ortsite"
    return {"name": name, "version": VERSION, "extensions": EXTENSIONS}


def _ports(served: ServedVersion) -> tuple[list[Port], list[Port]]:
    view = served.target.view
    listed = {entry["name"] for entry in served.target.triton_config.get("input", ())}
    # An initializer that may be overridden is left out, or perf_analyzer would randomise it.
    inputs = [
        port
        for port in view.signature.inputs.values()
        if port.fits_v2 and (port.name in listed or not port.has_default)
    ]
    outputs = map(view.signature.outputs.__getitem__, view.output_names)
    return inputs, [port for port in outputs if port.fits_v2]


def _sizes(port: Port) -> tuple[int, ...]:
    return (-1,) if port.sizes is None else port.sizes


def describe_metadata(served: ServedVersion, listed: Iterable[ServedVersion]) -> dict[str, object]:
    inputs, outputs = (
        [
            {"name": port.name, "datatype": port.element.v2_name, "shape": _sizes(port)}
            for port in side
        ]
        for side in _ports(served)
    )
    return {
        "name": served.model,
        "versions": [each.label for each in listed],
        "platform": _platform(served),
        "inputs": inputs,
        "outputs": outputs,
    }


def _platform(served: ServedVersion) -> str:
    return "ensemble" if served.is_pipeline else PLATFORM


def model_config(served: ServedVersion) -> Any:
    """Returns a ModelConfig with all that the file says, completed from the model."""
    config, view = config_of(served.target.triton_config), served.target.view
    config.name, config.platform = served.model, _platform(served)
    if not any(entry.dims for entry in (*config.input, *config.output)):  # These rest on its own.
        config.max_batch_size = view.max_batch_size or served.max_batch_size
    if not config.HasField("version_policy"):
        config.version_policy.latest.num_versions = 1
    if config.platform == PLATFORM:
        config.backend = BACKEND
        config.default_model_filename = config.default_model_filename or "model.onnx"
    inputs, outputs = _ports(served)
    for entries, ports, reshaped in (
        (config.input, inputs, view.to_model),
        (config.output, outputs, view.from_model),
    ):
        stated = {entry.name: entry for entry in entries}
        for port in ports:
            entry = stated[port.name] if port.name in stated else entries.add(name=port.name)
            entry.data_type = data_type_of(port)
            if ports is inputs:
                entry.optional |= port.optional
            if not entry.dims:
                entry.dims.extend(_sizes(port)[1:] if config.max_batch_size else _sizes(port))
                if isinstance(reshaped.get(port.name), Reshape):
                    entry.reshape.SetInParent()
    return config


def statistics(sessions: Iterable[ServedVersion]) -> Iterator[dict[str, object]]:
    totals = Totals(settings.RUN_FOLDER)
    return (_statistics(served, totals[served.counter_id]) for served in sessions)


def _statistics(served: ServedVersion, row: Array) -> dict[str, object]:
    counts = row.tolist()
    successes = counts[Column.SUCCESSES]
    stages = {
        "queue": counts[Column.QUEUE_NS],
        "compute_input": counts[Column.DECODE_NS],
        "compute_infer": counts[Column.COMPUTE_NS],
        "compute_output": counts[Column.ENCODE_NS],
    }
    return {
        "name": served.model,
        "version": served.label,
        "last_inference": counts[Column.LAST_SUCCESS],
        "inference_count": counts[Column.ROWS],
        "execution_count": successes - counts[Column.MERGED],
        "inference_stats": {
            "success": {"count": successes, "ns": sum(stages.values())},
            "fail": {"count": counts[Column.FAILURES], "ns": counts[Column.FAILURE_NS]},
            **{name: {"count": successes, "ns": total} for name, total in stages.items()},
            "cache_hit": {"count": 0, "ns": 0},
            "cache_miss": {"count": 0, "ns": 0},
        },
        "batch_stats": [],
    }
