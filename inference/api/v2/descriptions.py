"""A served version as the Open Inference Protocol shows it. Inexpressible ports are left out."""

from collections.abc import Iterable

from django.conf import settings

from inference.api.http.lists import long_list
from inference.catalogue.served_version import ServedVersion
from inference.schema.element_types import Array
from inference.schema.signature import Port
from inference.system.counters import Column, Totals

PLATFORM = "onnxruntime_onnx"


def _ports(served: ServedVersion) -> tuple[list[Port], list[Port]]:
    # An initializer that may be overridden is left out, or perf_analyzer would randomise it.
    inputs = [
        port for port in served.signature.inputs.values() if port.fits_v2 and not port.has_default
    ]
    return inputs, [port for port in served.signature.outputs.values() if port.fits_v2]


def _sizes(port: Port) -> tuple[int, ...]:
    return (-1,) if port.sizes is None else port.sizes


def describe_metadata(served: ServedVersion, labels: list[str]) -> dict[str, object]:
    inputs, outputs = (
        [
            {"name": port.name, "datatype": port.element.v2_name, "shape": _sizes(port)}
            for port in side
        ]
        for side in _ports(served)
    )
    return {
        "name": served.model,
        "versions": labels,
        "platform": PLATFORM,
        "inputs": inputs,
        "outputs": outputs,
    }


def describe_config(served: ServedVersion) -> dict[str, object]:
    def tensor(port: Port) -> dict[str, object]:
        datatype = "STRING" if port.element.kind == "string" else port.element.v2_name
        dims = _sizes(port)[1:] if served.max_batch_size else _sizes(port)
        return {"name": port.name, "data_type": f"TYPE_{datatype}", "dims": dims}

    inputs, outputs = _ports(served)
    return {
        "name": served.model,
        "platform": PLATFORM,
        "backend": "onnxruntime",
        "max_batch_size": served.max_batch_size,
        "input": [
            {**tensor(port), "format": "FORMAT_NONE", "optional": port.optional} for port in inputs
        ],
        "output": [tensor(port) for port in outputs],
    }


def describe_statistics(sessions: Iterable[ServedVersion]) -> dict[str, object]:
    totals = Totals(settings.RUN_FOLDER)
    each = (_statistics(served, totals[served.counter_id]) for served in sessions)
    return {"model_stats": long_list(each)}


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
