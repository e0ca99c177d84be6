"""Makes a table of a model's outputs, and puts it beside the columns that are kept."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from inference.codecs.json.writer import dumps
from inference.errors import BadRequest
from inference.schema.element_types import BY_DTYPE, Array
from inference.wording import quote

EMBEDDING = "embedding"
MOST_SEPARATE = 100  # values of one output that each get a column. More are one column of lists.
PREFIX = "predicted_"

type Labels = Callable[[str], Sequence[str]]


def as_arrow(values: Array) -> pa.Array:
    """Takes one value for each row. Arrow lacks the narrowest types, so those are widened."""
    if values.dtype.hasobject:
        return pa.array(values, pa.string())
    element = BY_DTYPE[values.dtype]
    if element.is_low_precision or element.name == "float16":
        values = values.astype(np.float32 if element.kind == "float" else np.int8)
    return pa.array(values)


def table_of(outputs: Mapping[str, Any], labels: Labels = lambda name: ()) -> pa.Table:
    """Each output has an item for each row."""
    named = [pair for name, value in outputs.items() for pair in _columns(name, value, labels)]
    return pa.table([cells for _, cells in named], _distinct([name for name, _ in named], ()))


def beside(kept: pa.Table, scored: pa.Table) -> pa.Table:
    """An output gives way if a kept column has its name, as the true `label` often does."""
    names = [*kept.column_names, *_distinct(scored.column_names, kept.column_names)]
    return pa.table([*kept.columns, *scored.columns], names)


def _distinct(names: Sequence[str], others: Sequence[str]) -> list[str]:
    taken, given = set(others), []
    for name in names:
        while name in taken:
            name = PREFIX + name
        taken.add(name)
        given.append(name)
    return given


def _columns(name: str, value: Any, labels: Labels) -> Iterator[tuple[str, pa.Array]]:
    if isinstance(value, np.ndarray):
        rows = value.reshape(len(value), -1)
        width = rows.shape[1]
        if not width:
            raise BadRequest(f"output {quote(name)} has no values for a row")
        if width == 1:
            yield name, as_arrow(rows[:, 0])
        elif width > MOST_SEPARATE or name == EMBEDDING:
            yield name, pa.FixedSizeListArray.from_arrays(as_arrow(rows.ravel()), width)
        else:
            classes = labels(name)
            for at, each in enumerate(classes if len(classes) == width else range(width)):
                yield f"{name}_{each}", as_arrow(rows[:, at])
    elif isinstance(value[0], dict):  # a ZipMap's, in which every row has the same classes
        scores = np.fromiter(chain.from_iterable(map(dict.values, value)), np.float32)
        for key, column in zip(value[0], scores.reshape(len(value), -1).T, strict=True):
            yield f"{name}_{key}", as_arrow(column)
    else:
        yield name, pa.array([dumps(each).decode() for each in value], pa.string())
