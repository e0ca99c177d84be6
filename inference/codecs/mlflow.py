"""The JSON bodies of MLflow's scoring server, as it reads and writes them for an ONNX model."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from inference.codecs.columns import TABLE, column_inputs
from inference.codecs.exchange import Target, TaskSettings, TensorExchange
from inference.codecs.instances import (
    Decoded,
    fit_rows,
    fit_together,
    numbered_table,
    only_input,
    read_instances,
    read_named,
    refuse_unnamed,
    stack,
)
from inference.codecs.json.budget import BYTES_A_VALUE
from inference.codecs.json.document import open_document
from inference.codecs.json.readers import ARRAYS, OBJECTS, Reader
from inference.codecs.json.writer import dumps, memory_to_dump
from inference.codecs.predict import write_records
from inference.codecs.shapes import check_unknown_keys
from inference.codecs.table_files.formats import by_start
from inference.codecs.tables import RECORDS_KEY, SPLIT_KEY, check_row_lengths, from_split
from inference.errors import BadRequest
from inference.schema.option_kinds import AnyJson, Body, refusal
from inference.schema.packed_strings import unpacked
from inference.wording import quote_all

# Among a version's settings for a table: whether its MLmodel describes "columns" or "tensors".
SIGNATURE_KIND = "mlflow_signature"
REPLIES = {"columns": "records", "tensors": "tensors", None: "the form of its request"}
FORMS = (SPLIT_KEY, RECORDS_KEY, "instances", "inputs")
NUMBERS = re.compile(rb",?(0[,0-9]{0,100000})\r?\n")  # A first empty name is the index's.
# Only a model's signature can check more than this describes.
INVOCATION = Body(
    "It has exactly one of the four forms.",
    {
        SPLIT_KEY: AnyJson("`columns` and `data`.", {"type": "object"}),
        RECORDS_KEY: AnyJson("An object for each row.", {"type": "array", "items": {}}),
        "instances": AnyJson("An item for each row.", {"type": "array", "items": {}}),
        "inputs": AnyJson("An array for each input or column, or the only input's array."),
    },
    takes_others=True,
    example={"inputs": [[1, 2, 3, 4]]},
    largest=None,
)


class MlflowExchange(TensorExchange):
    def __init__(self, target: Target, body: bytes) -> None:
        self._target, self.output_names = target, target.signature.output_names
        open_document(body).read(self._read)

    def _read(self, reader: Reader, value: Any) -> None:
        target = self._target
        sent = reader.members(value, "the body", FORMS) if isinstance(value, OBJECTS) else {}
        forms = [key for key in FORMS if key in sent]
        if len(forms) != 1:
            has = f"; it has {quote_all(forms or sent)}" if sent else ""
            raise BadRequest(
                f"the body must be a JSON object with exactly one of {quote_all(FORMS)}{has}"
            )
        form = forms[0]
        read = {SPLIT_KEY: _read_split, "inputs": read_named}.get(form, read_instances)
        self.tensors, self.table = read(reader, sent[form], target, form)
        check_unknown_keys(reader.ignored, self.tensors, target.signature, form)
        reader.ignore_others(sent, forms)
        self.ignored = reader.ignored
        is_named = self.table is not None and self.table.is_renamed
        self._is_frame = is_named or form in (SPLIT_KEY, RECORDS_KEY)

    def encode(self, outputs: Sequence[Any]) -> bytes:
        return write_predictions(self._target, outputs, self._is_frame)

    def memory_to_encode(self, outputs: Sequence[Any]) -> int:
        return memory_to_write(outputs)


def _read_split(reader: Reader, value: Any, target: Target, where: str) -> Decoded:
    split, signature = reader.members(value, where), target.signature
    columns, rows = reader.plain(split.get("columns")), split.get("data")
    if type(rows) not in ARRAYS:
        raise refusal(f"{where}.data", "an array", rows)
    if not isinstance(columns, list | None):
        raise refusal(f"{where}.columns", "an array", columns)
    names = list(map(str, columns or ()))
    if target.table and not target.table.columns.keys().isdisjoint(names):
        return Decoded(from_split(reader, split, target.table), target.table)
    reader.ignore_others(split, ("columns", "data"))
    # pandas numbers the columns of a frame that was made from an array.
    if names == list(map(str, range(len(names)))):
        port = only_input(signature, where)
        array = reader.array(rows, port.element, f"{where}.data")
        if names and array.size and array.shape[1:2] != (len(names),):
            raise BadRequest(f"{where}.data: expected {len(names)} cells in each row")
        return Decoded({port.name: fit_rows(array, port)})
    if signature.inputs.keys().isdisjoint(names):
        if target.table:
            target.table.require(names, "columns")
        refuse_unnamed(target, names)
    # Each column holds one input's rows.
    if len(set(names)) < len(names):
        raise BadRequest("columns: a name is given more than once")
    cells = reader.plain(rows)
    check_row_lengths(cells, len(names))
    records = [dict(zip(names, row, strict=True)) for row in cells]
    return Decoded(fit_together(stack(reader, records, 0, signature) if cells else {}, signature))


def numbered(target: Target, file: bytes) -> Target:
    """Gives a matrix with no names pandas' numbers, if the file may have those for names.

    Only a child process may read the names in Parquet or Arrow, so there the model says how many.
    """
    ports = [] if target.table else column_inputs(target.signature)
    names: list[str] = []
    if len(ports) == 1 and (header := NUMBERS.match(file)):
        names = header[1].decode().split(",")
    elif len(ports) == 1 and by_start(file):
        names = list(map(str, range((ports[0].sizes or (0,))[-1])))
    if not (table := numbered_table(target, names)):
        return target
    stored = {**target.task_settings.get(TABLE, {}), "columns": list(table.columns)}
    return replace(target, task_settings={**target.task_settings, TABLE: stored})


def write_predictions(target: Target, outputs: Sequence[Any], is_frame: bool = True) -> bytes:
    """Takes all of the model's outputs. `is_frame` says that the request was a table.

    MLflow answers a table with records, and tensors with tensors. A model's signature first turns
    any request into the kind that it describes.
    """
    names = target.signature.output_names
    kind = _signature_kind(target.task_settings)
    outputs = [_widened(output) for output in outputs]
    columns = _as_columns(outputs) if kind == "columns" or (is_frame and not kind) else None
    if columns is None:
        return dumps({"predictions": dict(zip(names, outputs, strict=True))})
    return write_records(dict(zip(names, columns, strict=True)), _cells)


def _cells(column: Any) -> Any:
    return column.tolist() if isinstance(column, np.ndarray) else column


def _signature_kind(stored: TaskSettings) -> str | None:
    return stored.get(TABLE, {}).get(SIGNATURE_KIND)


def reply_breaks(old: TaskSettings, new: TaskSettings) -> Iterator[str]:
    """Says how another version's MLmodel would change the form of the replies."""
    was, now = REPLIES[_signature_kind(old)], REPLIES[_signature_kind(new)]
    if was != now:
        yield f"MLmodel's signature differs, so /invocations would answer with {now}, and not {was}"


def _widened(output: Any) -> Any:
    """MLflow writes a float32 with the digits of a float64."""
    output = unpacked(output)
    is_narrow = isinstance(output, np.ndarray) and output.dtype in (np.float32, np.float16)
    return output.astype(np.float64) if is_narrow else output


def _as_columns(outputs: Sequence[Any]) -> list[Any] | None:
    """Returns a column for each output, or None if they have no rows in common.

    MLflow flattens each output, and fails unless that leaves them equally long. Where it would
    fail, as for a label beside a matrix of probabilities, a record holds its row of each.
    """
    if not all(isinstance(output, np.ndarray | list) for output in outputs):
        return None
    flat = [each.reshape(-1) if isinstance(each, np.ndarray) else each for each in outputs]
    if len(set(map(len, flat))) == 1:
        return flat
    columns = [
        whole if isinstance(whole, np.ndarray) and math.prod(whole.shape[1:]) != 1 else cells
        for cells, whole in zip(flat, outputs, strict=True)
    ]
    return columns if len(set(map(len, columns))) == 1 else None


def memory_to_write(outputs: Sequence[Any]) -> int:
    """Each value is widened, has more digits than usual, and may have a record to itself."""
    values = sum(output.size for output in outputs if isinstance(output, np.ndarray))
    return sum(map(memory_to_dump, outputs)) + values * BYTES_A_VALUE
