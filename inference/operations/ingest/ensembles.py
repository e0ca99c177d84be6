"""Reads a Triton ensemble's config as a pipeline's definition."""

from collections.abc import Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any

from inference.errors import BadRequest
from inference.schema.element_types import ELEMENT_TYPES
from inference.schema.pipelines.definition import Definition, clean_definition
from inference.wording import quote

LATEST_VERSION = -1
TYPES = {
    f"TYPE_{'STRING' if each.kind == 'string' else each.v2_name}": each.name
    for each in ELEMENT_TYPES
    if each.v2_name
}


def step_models(config: Any) -> list[tuple[str, str | None]]:
    """Returns each step's model and version. With None, it follows the model's default."""
    return [
        (step.model_name, None if step.model_version == LATEST_VERSION else str(step.model_version))
        for step in config.ensemble_scheduling.step
    ]


def in_load_order(configs: Mapping[str, Any]) -> list[str]:
    """Returns the names, each after its steps. Those in a circle come last, to be refused."""
    needs = {
        name: [model for model, _ in step_models(config) if model in configs]
        for name, config in configs.items()
    }
    sorter, order = TopologicalSorter(needs), list[str]()
    with suppress(CycleError):  # It can still give all that the circle does not hold up.
        sorter.prepare()
    while ready := sorted(sorter.get_ready()):
        order += ready
        sorter.done(*ready)
    return [*order, *sorted(configs.keys() - order)]


def definition_of(config: Any) -> Definition:
    steps = [
        {
            "model": model,
            "version": version,
            "inputs": dict(sorted(step.input_map.items())),
            "outputs": dict(sorted(step.output_map.items())),
        }
        for step, (model, version) in zip(
            config.ensemble_scheduling.step, step_models(config), strict=True
        )
    ]
    for step in config.ensemble_scheduling.step:
        if step.model_namespace:
            raise BadRequest(f"model_namespace {quote(step.model_namespace)}: there is only one")
    batch = [-1] if config.max_batch_size > 0 else []
    inputs = [{**_port(each, batch), "optional": each.optional} for each in config.input]
    outputs = [_port(each, batch) for each in config.output]
    definition = clean_definition({"inputs": inputs, "outputs": outputs, "steps": steps})
    definition["max_batch_size"] = max(config.max_batch_size, 0)
    return definition


def _port(port: Any, batch: list[int]) -> dict[str, object]:
    """The steps see a port's `reshape`, and only callers see its `dims`."""
    kinds = port.DESCRIPTOR.fields_by_name["data_type"].enum_type.values_by_number
    kind = kinds[port.data_type].name if port.data_type in kinds else str(port.data_type)
    if kind not in TYPES:
        raise BadRequest(f"{quote(port.name)} needs a data_type, and has {kind}")
    sizes = port.reshape.shape if port.HasField("reshape") else port.dims
    return {"name": port.name, "type": TYPES[kind], "shape": [*batch, *sizes]}
