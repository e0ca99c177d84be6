"""Finds a CSV file's header and delimiter, by looking for the columns that are wanted."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from inference.codecs.table_files.csv_blocks import LONGEST_ROW, SAVE_AS_UTF8
from inference.codecs.table_files.selection import Wanted, fold
from inference.errors import BadRequest

DELIMITERS = ",;\t|"
NO_DELIMITER = "\x1f"  # A file of one column may have commas in its cells, with no quotes.
MOST_LINES = 100  # of titles and notes, and the header
MOST_COLUMNS = 50_000
LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
OTHER_FILES = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "is a workbook or a zip. Save the sheet as CSV UTF-8",
    rb"\x1f\x8b": "is compressed. Send it with Content-Encoding: gzip",
    rb'\s*(?:\[\s*)?\{\s*"': "is JSON, and not CSV",
    rb"(?s:.{0,200}?)\0": f"is not CSV, Parquet or Arrow, or is UTF-16. {SAVE_AS_UTF8}",
}

csv.field_size_limit(max(csv.field_size_limit(), 4 * LONGEST_ROW))


@dataclass(frozen=True)
class Header:
    names: Sequence[str]
    delimiter: str
    size: int  # the bytes before the first row
    lines: int  # and the lines


def find_header(head: bytes, wanted: Wanted) -> Header:
    """Returns the first row with the most of the wanted names, or else the first of the widest."""
    for start, problem in OTHER_FILES.items():
        if re.match(start, head):
            raise BadRequest(f"the file {problem}")
    lines = [found[0] for found in islice(LINE.finditer(head), MOST_LINES)]
    asked = {fold(wanted.name_in_file(name)) for name in wanted.columns}
    asked |= set(map(fold, wanted.keep or ()))
    best, best_rank = None, (0, 0, 0)
    for delimiter in DELIMITERS:
        widths: list[int] = []  # of the rows above
        for header in _candidates(lines, delimiter):
            found = len(asked.intersection(map(fold, header.names)))
            width = sum(map(bool, header.names))
            # The word `text` may as well be a cell of a row, under a header that lacks it.
            if wanted.takes_any_name and found == 1 and _is_within_table(width, widths):
                found = 0
            widths.append(width)
            # Among rows with none of the names, a later and wider one may be a text with commas.
            rank = found, -header.lines if found else 0, width
            if rank > best_rank and (found or not wanted.is_text or _is_first(header, best)):
                best, best_rank = header, rank
            if found == len(asked):
                break
        if best_rank[0] == len(asked) > 1:  # With one name, another delimiter may find it sooner.
            break
    if best is None:
        raise BadRequest("the file is empty; expected a header with the columns' names")
    if len(best.names) > MOST_COLUMNS:
        raise BadRequest(f"the file has more than {MOST_COLUMNS} columns")
    if len(best.names) == 1:
        return Header(best.names, NO_DELIMITER, best.size, best.lines)
    return best


def _is_within_table(width: int, above: Sequence[int]) -> bool:
    """A title is narrower than its header, or is one line, or has an empty line after it."""
    if width > 1:
        return max(above, default=0) >= width
    return len(above) > 1 and all(above[-2:])


def _is_first(header: Header, best: Header | None) -> bool:
    return best is None or header.lines <= best.lines


def _candidates(lines: Sequence[bytes], delimiter: str) -> Iterator[Header]:
    reader = csv.reader((line.decode(errors="replace") for line in lines), delimiter=delimiter)
    with suppress(csv.Error):
        for row in reader:
            size = sum(map(len, lines[: reader.line_num]))
            yield Header(row[: MOST_COLUMNS + 1], delimiter, size, reader.line_num)
