"""Reads CSV as people save it, a block at a time. Every cell is text until the model types it.

`_rows` owns the rules for a row. Arrow's reader only accepts a block, or hands it over.
"""

import codecs
import csv
import io
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from inference.codecs.table_files.batches import Batch, make_batch
from inference.codecs.table_files.csv_blocks import SAVE_AS_UTF8, as_utf8, blocks
from inference.codecs.table_files.csv_header import NO_DELIMITER, Header, find_header
from inference.codecs.table_files.numbers import Numbers
from inference.codecs.table_files.selection import TEXT, Selection, Wanted, select
from inference.errors import BadRequest
from inference.wording import is_unicode, plural, quote

BLOCK = 2**20
HEAD = 2**20
# pandas writes a row of blanks just as a spreadsheet writes a gap.
GAP = (
    "has only empty cells, and leaving it out would move the later rows' answers up. Delete it, or "
    "write NA in it to have it scored, or keep a column with --keep or ?keep= to have it left out"
)


class CsvReader:
    """Reads one file once. It raises BadRequest at once for a header that does not fit."""

    total_rows = None

    def __init__(self, file: IO[bytes], wanted: Wanted, is_lines: bool = False) -> None:
        """With `is_lines`, the file has no header and no quotes, and each line is a text."""
        self._wanted, self._is_lines = wanted, is_lines
        self._read = as_utf8(file, wanted.encoding)
        self._head = self._read(HEAD)
        header = Header([TEXT], NO_DELIMITER, 0, 0) if is_lines else find_header(self._head, wanted)
        self._header, self._width = header, len(header.names)
        self.selection = self._select()
        self._used = self.selection.used
        names = (header.names[at] for name, at in self.selection.inputs.items())
        # A model that was trained on padded names was trained on padded cells too.
        padded = [name for name in names if name != name.strip() and name not in wanted.columns]
        self._is_padded = bool(padded)
        # A delimiter at the end of the header makes a last column with no name.
        self._named = max(at for at, name in enumerate(header.names, 1) if name.strip())
        self._numbers = Numbers(wanted.decimal, is_plain=header.delimiter not in ";\t")
        self.empty_rows = 0  # that have been left out, other than empty lines
        self._gap = ""  # the first of those that may be a row of blanks

    def _select(self) -> Selection:
        names = self._header.names
        if self._wanted.keep is None:
            names = names[: max(at for at, name in enumerate(names, 1) if name.strip() or at == 1)]
        try:
            selection = select(names, self._wanted)
        except BadRequest as error:
            if any("\ufffd" in name for name in names):
                error.adding(f"The header is not UTF-8. {SAVE_AS_UTF8}")
            raise
        if any("\ufffd" in names[at] for at in selection.kept):
            raise BadRequest(f"the header is not UTF-8. {SAVE_AS_UTF8}")
        return selection

    def __iter__(self) -> Iterator[Batch]:
        """Yields at least one batch, which may be empty."""
        header, first = self._header, 0
        rest, self._head = self._head[header.size :] or b"\n" * (not header.size), b""
        delimiter = None if self._is_lines else header.delimiter
        for block, line in blocks(rest, self._read, BLOCK, delimiter, header.lines + 1):
            if len(batch := self._batch(block, line, first)):
                first += len(batch)
                yield batch
        if not first:
            yield self._batch(b"", 0, 0)

    def _batch(self, block: bytes, line: int, first: int) -> Batch:
        cells = None if self._gap else self._read_quickly(block)
        cells = cells or self._read_plainly(block, line, first)
        place = partial(self._place, block, line, first)
        return make_batch(
            cells, self.selection, self._wanted, self._numbers, place, self._is_padded
        )

    def _read_quickly(self, block: bytes) -> dict[int, pa.Array] | None:
        if block.startswith(codecs.BOM_UTF8):  # Arrow would drop it from the cell.
            return None
        nameless = range(self._named, self._width)
        places = [str(at) for at in sorted({*self._used, *nameless})]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(block),
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=len(block) + 1,
                    column_names=list(map(str, range(self._width))),
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._header.delimiter,
                    quote_char=not self._is_lines and '"',
                    newlines_in_values=True,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(places, pa.string()), include_columns=places
                ),
            )
        except pa.ArrowInvalid:
            return None
        cells = {int(at): table[at].combine_chunks() for at in places}
        if any(pc.any(pc.not_equal(cells[at], "")).as_py() for at in nameless):
            return None
        return None if self._width > 1 and _may_have_empty_row(cells) else cells

    def _read_plainly(self, block: bytes, line: int, first: int) -> dict[int, pa.Array]:
        columns: dict[int, list[str]] = {at: [] for at in self._used}
        number = first
        for own_line, row in self._rows(block, line):
            if self._is_empty(row):
                self.empty_rows += 1
                if len(row) >= self._named and not self.selection.kept:
                    self._gap = self._gap or _name(number, own_line)
                continue
            if self._gap:
                raise BadRequest(f"{self._gap} {GAP}")
            if len(row) < self._named or any(map(str.strip, row[self._named :])):
                raise self._ragged(_name(number, own_line), row)
            for at, cells in columns.items():
                cells.append(cell := row[at] if at < len(row) else "")
                if not cell.isascii() and not is_unicode(cell):
                    where = f"{_name(number, own_line)}, column {quote(self._header.names[at])}"
                    raise BadRequest(f"{where}: the file is not UTF-8. {SAVE_AS_UTF8}")
            number += 1
        return {at: pa.array(cells, pa.string()) for at, cells in columns.items()}

    def _rows(self, block: bytes, line: int) -> Iterator[tuple[int, list[str]]]:
        """Yields the line on which each row starts, and its cells."""
        reader = csv.reader(
            io.StringIO(block.decode(errors="surrogateescape"), newline=""),
            delimiter=self._header.delimiter,
            quoting=csv.QUOTE_NONE if self._is_lines else csv.QUOTE_MINIMAL,
        )
        start = line
        for row in reader:
            if row:
                yield start, row
            start = line + reader.line_num

    def _is_empty(self, row: list[str]) -> bool:
        return self._width > 1 and not any(map(str.strip, row))

    def _place(self, block: bytes, line: int, first: int, at: int) -> str:
        """Lines are counted only for an error."""
        lines = (line for line, row in self._rows(block, line) if not self._is_empty(row))
        return _name(first + at, next(islice(lines, at, None)))

    def _ragged(self, where: str, row: list[str]) -> BadRequest:
        error = BadRequest(
            f"{where}: expected {self._named} {plural('cell', self._named)} as in the header, got "
            f"{len(row)}"
        )
        if len(row) > self._named and self._header.delimiter == ",":
            error.adding("A cell with a comma in it, a decimal one too, needs quotes round it")
        return error


def _name(row: int, line: int) -> str:
    return f"row {row} (line {line})"


def _may_have_empty_row(cells: dict[int, pa.Array]) -> bool:
    is_empty = pa.scalar(True)
    for column in cells.values():
        is_empty = pc.and_(is_empty, pc.equal(pc.utf8_trim_whitespace(column), ""))
        if not pc.any(is_empty).as_py():
            return False
    return True
