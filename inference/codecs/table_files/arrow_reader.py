"""Reads Parquet and Arrow files, a batch at a time. A server does so only in a child process."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from inference.codecs.table_files.batches import Batch, make_batch
from inference.codecs.table_files.formats import ARROW_FILE, PARQUET, Format
from inference.codecs.table_files.numbers import Numbers
from inference.codecs.table_files.selection import Wanted, select
from inference.errors import BadRequest
from inference.wording import shorten

BATCH_BYTES = 8 * 2**20
MOST_ROWS = 2**17
# Without this, all of a row group's columns would be read into memory at once.
READ_BUFFER = 2**16
SAMPLE_ROWS = 256  # that show how large a row is, as a file may store a repeated text only once


class ArrowReader:
    """Reads one file once. It raises BadRequest at once if the columns do not fit."""

    empty_rows = 0

    def __init__(self, file: pa.NativeFile, form: Format, wanted: Wanted) -> None:
        self._form, self._wanted = form, wanted
        self.total_rows: int | None = None
        self._reader: Any
        with self._damage_explained():
            if form is PARQUET:
                self._reader = pq.ParquetFile(
                    file, buffer_size=READ_BUFFER, pre_buffer=False, page_checksum_verification=True
                )
                self._schema = self._reader.schema_arrow
                self.total_rows = self._reader.metadata.num_rows
            else:
                opening = pa.ipc.open_file if form is ARROW_FILE else pa.ipc.open_stream
                self._reader = opening(file, options=pa.ipc.IpcReadOptions(use_threads=False))
                self._schema = self._reader.schema
            self.selection = select(self._schema.names, wanted)

    def __iter__(self) -> Iterator[Batch]:
        """Yields at least one batch, which may be empty."""
        numbers, first = Numbers(self._wanted.decimal, is_plain=False), 0
        for records in self.records():
            cells = dict(zip(self.selection.used, records.columns, strict=True))
            yield make_batch(cells, self.selection, self._wanted, numbers, partial(_name, first))
            first += records.num_rows

    def records(self) -> Iterator[pa.RecordBatch]:
        """Yields the columns that are used, checked and in their plain types."""
        is_empty = True
        with self._damage_explained():
            for whole in self._stored():
                whole.validate(full=True)  # The readers check no offsets, indices or UTF-8.
                step = _rows_in_a_batch(_row_bytes(whole))
                for start in range(0, whole.num_rows, step):
                    is_empty = False
                    yield _plain(whole.slice(start, step))
            if is_empty:
                fields = [self._schema.field(at) for at in self.selection.used]
                yield _plain(pa.RecordBatch.from_pylist([], pa.schema(fields)))

    def _stored(self) -> Iterator[pa.RecordBatch]:
        reader, used = self._reader, self.selection.used
        if self._form is not PARQUET:
            is_file = self._form is ARROW_FILE
            stored = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
            return (each.select(used) for each in stored)
        return self._read_parquet(self._rows_at_once())

    def _read_parquet(self, rows: int) -> Iterator[pa.RecordBatch]:
        names = self.selection.names
        chosen = [names[at] for at in self.selection.used]
        if len(chosen) == len(names):
            return self._reader.iter_batches(rows, use_threads=False)  # type: ignore[no-any-return]
        # A name also picks the fields within any column that it is the path of.
        stored = self._reader.iter_batches(rows, columns=chosen, use_threads=False)
        return (each.select(chosen) for each in stored)

    def _rows_at_once(self) -> int:
        metadata = self._reader.metadata
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        widest = max((each.total_byte_size // (each.num_rows or 1) for each in groups), default=0)
        kinds = [self._schema.field(at).type for at in self.selection.used]
        if not all(map(pa.types.is_primitive, kinds)):
            sample = next(self._read_parquet(SAMPLE_ROWS), None)
            widest = max(widest, sample.nbytes // len(sample) if sample else 0)
        return _rows_in_a_batch(max(widest, 4 * len(kinds)))

    @contextmanager
    def _damage_explained(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except (pa.ArrowException, OSError, UnicodeError) as error:
            if "bad_alloc" in str(error) or "Out of memory" in str(error):
                raise MemoryError from None  # Parquet's reader reports it as damage.
            problem = f"the file is damaged, cut short or not {self._form.name}"
            raise BadRequest(f"{problem}: {shorten(str(error).strip(), 200)!r}", problem) from None


def _name(first: int, at: int) -> str:
    return f"row {first + at}"


def _rows_in_a_batch(row_bytes: int) -> int:
    return min(MOST_ROWS, BATCH_BYTES // (row_bytes or 1) + 1)


def _row_bytes(records: pa.RecordBatch) -> int:
    """Estimates them from rows that are spread over the batch, for the columns that will grow."""
    places = np.arange(0, len(records), len(records) // SAMPLE_ROWS + 1)
    coded = (cells for cells in records.columns if pa.types.is_dictionary(cells.type))
    return sum(_plain_column(cells.take(places)).nbytes for cells in coded) // (len(places) or 1)


def _plain(records: pa.RecordBatch) -> pa.RecordBatch:
    """Undoes the encodings in which a few bytes stand for many values."""
    return pa.record_batch(list(map(_plain_column, records.columns)), records.schema.names)


def _plain_column(cells: pa.Array) -> pa.Array:
    kind = cells.type
    if pa.types.is_dictionary(kind):
        return _plain_column(cells.dictionary).take(cells.indices)
    if pa.types.is_run_end_encoded(kind):
        return _plain_column(pc.run_end_decode(cells))
    if pa.types.is_string_view(kind):
        return cells.cast(pa.large_string())
    return cells.cast(pa.large_binary()) if pa.types.is_binary_view(kind) else cells
