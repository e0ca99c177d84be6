"""Writes a table, a part at a time."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from inference.codecs.table_files.cells import is_text
from inference.codecs.table_files.formats import ARROW_FILE, PARQUET, Format
from inference.errors import BadRequest
from inference.wording import quote, shorten

# A spreadsheet would run such a cell, whether or not it has quotes round it.
FORMULA = "^(?:[\t\r]|\\s*[-=+@\uff1d\uff0b\uff0d\uff20])"
# These start in the same way, and can only be values.
HARMLESS = r"^\s*(?:[-+]|[-+][.,]?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?%?)?\s*$"
ROW_GROUP_BYTES = 8 * 2**20


class TableWriter:
    """Writes one file. Its first part says which columns there are."""

    def __init__(self, sink: IO[bytes], form: Format, escapes: bool = True) -> None:
        """With `escapes`, a text in CSV that would be a formula gets an apostrophe before it."""
        self._sink, self._form, self._escapes = sink, form, escapes
        self._writer: Any = None
        self._waiting: list[pa.Table] = []
        self.schema: pa.Schema = None  # as it is written
        self.escaped = 0  # cells

    def write(self, table: pa.Table) -> None:
        if self._form.delimiter:
            table = self._for_text(table)
        if self._writer is None:
            self.schema, self._writer = table.schema, self._open(table.schema)
        if table.schema != self.schema:
            raise BadRequest("the model's outputs have other columns for some rows than for others")
        self._waiting.append(table)
        # Small row groups are slow to read, and each stays in memory until the file is closed.
        size = sum(each.nbytes for each in self._waiting)
        if self._form is not PARQUET or size >= ROW_GROUP_BYTES or len(self._waiting) > 256:
            self._flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        try:
            if not failure:
                self._flush()
                self._writer.close()
        finally:  # Arrow would finish the file when it is freed, by which time that is closed.
            with suppress(AttributeError, OSError, pa.ArrowException):
                self._writer.close()

    def _flush(self) -> None:
        if self._waiting:
            table, self._waiting = pa.concat_tables(self._waiting), []
            with self._types_explained():
                self._writer.write_table(table)

    def _open(self, schema: pa.Schema) -> Any:
        with self._types_explained():
            if self._form is PARQUET:  # Trying a dictionary for scores doubles the time.
                texts = [field.name for field in schema if is_text(field.type)]
                return pq.ParquetWriter(self._sink, schema, use_dictionary=texts)
            if self._form.delimiter:
                options = pyarrow.csv.WriteOptions(delimiter=self._form.delimiter)
                return pyarrow.csv.CSVWriter(self._sink, schema, write_options=options)
            opening = pa.ipc.new_file if self._form is ARROW_FILE else pa.ipc.new_stream
            return opening(self._sink, schema)

    @contextmanager
    def _types_explained(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
            problem = f"a column cannot be written as {self._form.name}"
            raise BadRequest(f"{problem}: {shorten(str(error), 200)!r}", problem) from None

    def _for_text(self, table: pa.Table) -> pa.Table:
        names, columns = [], []
        for name, cells in zip(table.column_names, table.columns, strict=True):
            kind = cells.type
            if pa.types.is_fixed_size_list(kind) and not cells.null_count:
                flat, width = cells.combine_chunks().flatten(), kind.list_size
                names += [f"{name}_{at}" for at in range(width)]
                columns += [flat.take(np.arange(at, len(flat), width)) for at in range(width)]
            else:
                names.append(name)
                columns.append(cells)
        columns = list(map(self._as_cells, columns, names, strict=True))
        escaped = self.escaped
        header = self._escaped(pa.array(names, pa.string())).to_pylist()
        self.escaped = escaped if self._writer else self.escaped
        return pa.table(columns, header)

    def _as_cells(self, cells: pa.Array, name: str) -> pa.Array:
        kind = cells.type
        if is_text(kind):
            return self._escaped(cells)
        if kind.num_fields or "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType):
            raise BadRequest(
                f"column {quote(name)}: {self._form.name} cannot hold the type {quote(str(kind))}; "
                "write Parquet, or do not keep it"
            )
        return cells

    def _escaped(self, cells: pa.Array) -> pa.Array:
        if not self._escapes:
            return cells
        is_formula = pc.match_substring_regex(cells, FORMULA)
        if not pc.any(is_formula).as_py():
            return cells
        is_formula = pc.and_not(is_formula, pc.match_substring_regex(cells, HARMLESS))
        self.escaped += pc.sum(is_formula).as_py()
        return pc.if_else(is_formula, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)


def dump_table(table: pa.Table, form: Format) -> tuple[bytes, int]:
    """Returns the file, and how many of its cells would have been formulas."""
    sink = io.BytesIO()
    with TableWriter(sink, form) as writer:
        writer.write(table)
    return sink.getvalue(), writer.escaped
