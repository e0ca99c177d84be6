"""Some of a file's rows, ready for the model."""

import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference.codecs.json.budget import memory_of
from inference.codecs.table_files.cells import Place, is_text, typed
from inference.codecs.table_files.numbers import Numbers
from inference.codecs.table_files.selection import Selection, Wanted
from inference.errors import ServerError
from inference.schema.element_types import BY_NAME, Array

# How the engine, a text task and a server start a message about one row of those they were given.
ROW = re.compile(r"(?:row (\d+)|inputs\[(\d+)\])(?=[,: ])")


@dataclass(frozen=True)
class Batch:
    columns: Mapping[str, Array]  # the model's, in its types
    kept: pa.Table  # as the file has them
    place: Place

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def memory(self) -> int:
        return sum(map(memory_of, self.columns.values())) + int(self.kept.nbytes)

    def part(self, start: int, end: int) -> Batch:
        columns = {name: values[start:end] for name, values in self.columns.items()}
        return Batch(
            columns, self.kept.slice(start, end - start), lambda at: self.place(start + at)
        )

    def locate(self, error: ServerError) -> ServerError:
        """Returns an error about this batch's rows, with the row named as the file has it."""
        found = ROW.match(str(error))
        at = int(found[1] or found[2]) if found else 0
        if at >= len(self) or (not found and len(self) > 1):
            return error
        place = self.place(at)

        def reworded(message: str) -> str:
            start = ROW.match(message)
            return place + message[start.end() :] if start else f"{place}: {message}"

        located = type(error)(reworded(error.message), reworded(error.without_values))
        located.status, located.error_type = error.status, error.error_type
        return located


def make_batch(
    cells: Mapping[int, pa.Array],
    selection: Selection,
    wanted: Wanted,
    numbers: Numbers,
    place: Place,
    is_padded: bool = False,
) -> Batch:
    """`cells` has the columns that are used, by their places in the file."""
    names, elements = selection.names, {name: BY_NAME[of] for name, of in wanted.columns.items()}
    inputs = {name: cells[at] for name, at in selection.inputs.items()}
    if is_padded:
        inputs = {name: _unpadded(each) for name, each in inputs.items()}
    numeric = (name for name in inputs if elements[name].kind != "string")
    numbers.learn({name: inputs[name] for name in numeric if is_text(inputs[name].type)})
    columns = {
        name: typed(inputs[name], names[at], elements[name], numbers, place)
        for name, at in selection.inputs.items()
    }
    kept = pa.table([cells[at] for at in selection.kept], list(selection.kept.values()))
    return Batch(columns, kept, place)


def _unpadded(cells: pa.Array) -> pa.Array:
    """A quote that follows a space has not been taken for one."""
    return pc.replace_substring_regex(pc.utf8_trim_whitespace(cells), '^"([^"]*)"$', r"\1")


def join(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    starts = list(accumulate(map(len, batches), initial=0))
    places = [batch.place for batch in batches]

    def place(row: int) -> str:
        at = bisect_right(starts, row) - 1
        return places[at](row - starts[at])

    columns = {
        name: np.concatenate([batch.columns[name] for batch in batches])
        for name in batches[0].columns
    }
    return Batch(columns, pa.concat_tables(batch.kept for batch in batches), place)
