"""Answers the rows of a file, whether they are a model's named columns or texts for its task.

It imports pyarrow, and so is itself imported only when a file has come.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, Self

import numpy as np
import pyarrow as pa

from inference.codecs.exchange import Exchange, Runs, Target, check_reply_size
from inference.codecs.json.budget import memory_of
from inference.codecs.table_files.batches import ROW, Batch
from inference.codecs.table_files.formats import Format
from inference.codecs.table_files.outputs import beside, table_of
from inference.codecs.table_files.writing import dump_table
from inference.errors import BadRequest, Blank, LoadFailed, ServerError, TooLarge
from inference.system import memory
from inference.tasks.row_inputs import text_task
from inference.wording import LONGEST_LIST, quote

# More rows in one run are no faster, and keep other callers waiting.
ROWS_A_RUN = 8192
TEXTS_A_CALL = 512
# How many times their bytes the outputs may take while they are written. A number's text is long.
GROWTH, TEXT_GROWTH = 4, 12

type Named = dict[str, Any]


@dataclass(frozen=True)
class JsonReply:
    """How a route writes a model's outputs, for a caller who has asked for no file."""

    write: Callable[[Target, Sequence[Any]], bytes]
    memory: Callable[[Sequence[Any]], int]


@dataclass
class RowsExchange(Exchange):
    target: Target
    batch: Batch
    reply: Format | JsonReply
    parameters: Mapping[str, Any]  # of a task, not yet checked
    rows_per_run: int | None = None  # if the caller has said

    def __post_init__(self) -> None:
        task = self._task = text_task(self.target)
        self._names = self.target.signature.output_names
        self.escaped = 0  # the reply's cells that would have been formulas
        self._may_cut = bool(task or self.rows_per_run or self.target.is_proved)
        # A shadow's labels are its own, and a table of scores does not say which they are.
        self.runs_model = task is None
        if task:
            self._parameters = task.parameters.clean(self.parameters, "parameters")
        elif self.parameters:
            raise BadRequest("`parameters` are for a model that takes texts")

    def run(self, runs: Runs) -> list[Any]:
        step, held = self._step(), self.memory()
        parts: list[Named] = []
        for start in range(0, len(self.batch), step):
            for part in self._answer(runs, self.batch.part(start, start + step)):
                parts.append(part)
                held += sum(map(memory_of, part.values()))
            check_reply_size(held, self.target.reply_limit)
            memory.hold(held)
        self._names = list(parts[0])
        with memory.working(held if len(parts) > 1 else 0):
            outputs = [_joined(name, [part[name] for part in parts]) for name in self._names]
        memory.hold(self.memory())  # The data plane counts the outputs from here on.
        return outputs

    def _step(self) -> int:
        if self._task:
            return TEXTS_A_CALL
        ports = self.target.signature.inputs
        if not all(ports[name].has_batch_axis for name in self.target.require_table().layout):
            return 1
        # A model that may look at other rows gets them all, as it would if they came as JSON.
        return self.rows_per_run or (ROWS_A_RUN if self._may_cut else len(self.batch))

    def _answer(self, runs: Runs, rows: Batch) -> list[Named]:
        """Where the runtime does not say which row it has refused, halving the rows finds it."""
        try:
            return [self._run(runs, rows)]
        except LoadFailed:
            raise
        except (BadRequest, TooLarge) as error:
            if len(rows) == 1 or ROW.match(str(error)) or not self._may_cut:
                raise rows.locate(self._with_texts(error, rows)) from None
        half = len(rows) // 2
        halves = rows.part(0, half), rows.part(half, len(rows))
        return [part for each in halves for part in self._answer(runs, each)]

    def _with_texts(self, error: ServerError, rows: Batch) -> ServerError:
        """The runtime does not say which column has a category that it does not know."""
        if self._task or len(rows) > 1 or ROW.match(str(error)):
            return error
        texts = ((name, cells[0]) for name, cells in rows.columns.items() if cells.dtype.hasobject)
        listed = ", ".join(
            f"{quote(name)} is {quote(text)}" for name, text in islice(texts, LONGEST_LIST)
        )
        return (
            type(error)(f"{error}. In that row, {listed}", error.without_values)
            if listed
            else error
        )

    def _run(self, runs: Runs, rows: Batch) -> Named:
        if task := self._task:
            texts = [rows.columns[name].tolist() for name in task.row_inputs]
            exchange = task.decode_rows(self.target, texts, self._parameters)
            self.ignored = list(dict.fromkeys([*self.ignored, *exchange.ignored]))
            return exchange.row_outputs(exchange.run(runs))
        table, names = self.target.require_table(), self.target.signature.output_names
        cells = dict(rows.columns)
        # An encoder may take a category with other spaces round it for an unknown one, in silence.
        for name, categories in self.target.column_categories.items():
            cells[name] = categories.respell(cells[name])
        try:
            outputs = dict(zip(names, runs.run(table.feeds(cells), names), strict=True))
        except Blank as error:
            raise table.naming(error) from None
        if isinstance(self.reply, JsonReply) and len(rows) == len(self.batch):
            return outputs
        return {name: _by_row(name, value, len(rows)) for name, value in outputs.items()}

    def table(self, outputs: Sequence[Any]) -> pa.Table:
        """Returns the outputs' columns alone."""
        return table_of(dict(zip(self._names, outputs, strict=True)), self.target.labels)

    def encode(self, outputs: Sequence[Any]) -> bytes:
        if isinstance(self.reply, JsonReply):
            return self.reply.write(self.target, outputs)
        body, self.escaped = dump_table(beside(self.batch.kept, self.table(outputs)), self.reply)
        return body

    def count_rows(self, target: Target) -> int:
        return len(self.batch)

    def for_shadow(self, shadow: Target) -> Self:
        return replace(self, target=shadow)

    def memory(self) -> int:
        return self.batch.memory()

    def memory_to_encode(self, outputs: Sequence[Any]) -> int:
        if isinstance(self.reply, JsonReply):
            return self.reply.memory(outputs)
        growth = TEXT_GROWTH if self.reply.delimiter else GROWTH
        # A list of maps or of entities is far larger than its columns will be.
        sizes = (memory_of(each) * (1 if type(each) is list else growth) for each in outputs)
        return sum(sizes) + GROWTH * int(self.batch.kept.nbytes)


def _by_row(name: str, value: Any, rows: int) -> Any:
    if rows == 1 and isinstance(value, np.ndarray) and value.shape[:1] != (1,):
        return value[None]
    shape = value.shape if isinstance(value, np.ndarray) else [len(value or ())]
    if isinstance(value, dict) or list(shape[:1]) != [rows]:
        raise BadRequest(f"output {quote(name)} does not have an item for each row")
    return value


def _joined(name: str, parts: Sequence[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    if not isinstance(parts[0], np.ndarray):
        return list(chain.from_iterable(parts))
    if len({part.shape[1:] for part in parts}) > 1:
        raise BadRequest(f"output {quote(name)} has more values for some rows than for others")
    return np.concatenate(parts)
