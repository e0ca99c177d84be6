"""Runs inline the requests that lie along the first axis of their inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

from inference.engine.loaded_model import LoadedModel
from inference.engine.merging import rows_and_kind, split
from inference.schema.element_types import Array
from inference.schema.signature import Tensors

# Each request's outputs, and how many requests were in a run.
type StackedResult = tuple[list[list[Any]], int]


def run_stacked(
    model: LoadedModel, stacked: Mapping[str, Array], names: Sequence[str]
) -> StackedResult:
    def request(at: int) -> Tensors:
        return {name: array[at, ...] for name, array in stacked.items()}

    count, run = len(next(iter(stacked.values()))), model.backend.run_inline
    rows = rows_and_kind(request(0), model.signature)[0]
    if 0 < rows * count <= model.policy.most_rows:
        joined = {name: array.reshape(-1, *array.shape[2:]) for name, array in stacked.items()}
        if answers := split(run(joined, names), [rows] * count):
            return answers, count
    return [run(request(at), names) for at in range(count)], 1
