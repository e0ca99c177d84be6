"""Reads numbers that are written as text, with a decimal point or a decimal comma.

A file has one decimal mark, which is known from a number that can be read in only one way, such as
1,5 or 1,234.5. Until then 1,234 is refused. `read` owns the rules. `read_quickly` only accepts.
"""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal, DecimalException

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference.codecs.json.values import Misfit, float_range
from inference.schema.element_types import Array, ElementType

MARKS = {"point": ".", "comma": ","}
OTHER = {".": ",", ",": "."}
# As pandas, R, databases and spreadsheets write a missing number.
BLANKS = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "\\n")
TRUTHS = {"true": 1, "false": 0}
ANSWERS = {"yes": 1, "no": 0, "t": 1, "f": 0}
INFINITY = re.compile(r"[-+]?inf(inity)?")
SPACES = " '\u2019\u00a0\u202f\u2009"  # that only ever part thousands
SAY_WHICH = (
    "Its mark may be decimal or may part thousands. Say which mark is decimal in this file, with "
    "--decimal or ?decimal=, as point or comma"
)


def _grouped(mark: str) -> str:
    return f"[1-9][0-9]{{0,2}}(?:[{OTHER[mark]}{SPACES}][0-9]{{3}})+"


def _number(mark: str) -> str:
    whole = f"(?:{_grouped(mark)}|[0-9]+)"
    return f"[-+]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"


NUMBER = {mark: re.compile(_number(mark)) for mark in OTHER}
UNGROUP = {
    mark: str.maketrans({mark: ".", **dict.fromkeys(OTHER[mark] + SPACES)}) for mark in OTHER
}


class Numbers:
    """Knows what one file has shown of how it writes numbers."""

    def __init__(self, stated: str | None, is_plain: bool) -> None:
        """In a plain file, which has commas between its cells, 1.234 is a little over one."""
        self._mark = MARKS[stated] if stated else None
        self._is_stated, self._is_plain = bool(stated), is_plain
        self._shown_in: set[str] = set()  # the columns that have shown the mark themselves
        self._has_groups = bool(stated)  # whether the other mark is known to part thousands
        self._latest: Mapping[str, pa.Array] = {}

    def learn(self, columns: Mapping[str, pa.Array]) -> None:
        """Looks at the next rows of all the numbers' columns, before any of them is read."""
        self._latest = columns
        for mark in OTHER:
            is_usual = self._is_plain and mark == "."
            shown = (self._shows(mark, cells, is_usual) for cells in columns.values())
            if not self._mark and any(shown):
                self._mark = mark

    def _shows(self, mark: str, cells: pa.Array, is_usual: bool = False) -> bool:
        """With `is_usual`, 1.234 counts too. That is no proof that 1,234 beside it is whole."""
        if not (_contains(cells, ".") or _contains(cells, ",")):
            return False
        cells = pc.replace_substring(pc.utf8_trim_whitespace(cells), "\u2212", "-")
        fits = pc.match_substring_regex(cells, f"^{_number(mark)}$")
        either = pc.match_substring_regex(cells, f"^{_number(OTHER[mark])}$")
        if is_usual:
            either = pc.and_not(either, pc.match_substring(cells, mark))
        return bool(pc.any(pc.and_not(fits, either)).as_py())

    def read_quickly(self, cells: pa.Array, element: ElementType) -> Array | None:
        """Returns float64 or int64 values, or None to leave the column to `read`."""
        if self._mark != "." and _contains(cells, "."):
            return None
        if self._mark == ",":
            cells = pc.replace_substring(cells, ",", ".")
        if element.kind != "float":
            return _cast_integers(cells)
        values = _cast_floats(cells)
        if values is None:
            cells = pc.ascii_trim_whitespace(cells)
            is_blank = pc.is_in(pc.ascii_lower(cells), pa.array(BLANKS))
            values = _cast_floats(pc.if_else(is_blank, "nan", cells))
        return values

    def look_at(self, column: str, cells: pa.Array) -> None:
        """Is called before `read` is given any of these cells."""
        mark = self._mark
        if not mark or self._may_group(column) or not _contains(cells, OTHER[mark]):
            return
        if self._shows(mark, cells):
            self._shown_in.add(column)
            return
        grouped = (
            each.filter(pc.match_substring(each, OTHER[mark])) for each in self._latest.values()
        )
        self._has_groups = any(self._shows(mark, each) for each in grouped)

    def read(self, column: str, cell: str, element: ElementType) -> float | int:
        """Raises Misfit, with what was expected and perhaps a sentence of advice."""
        text = cell.strip().lower().replace("\u2212", "-")
        if text in TRUTHS or (element.kind == "boolean" and text in ANSWERS):
            return (TRUTHS | ANSWERS)[text]
        if element.kind == "float":
            if text in BLANKS:
                return math.nan
            if INFINITY.fullmatch(text):
                return float(text)
            if math.isfinite(number := float(self._plain(column, text, element))):
                return number
            raise Misfit(expected_range(element))
        with suppress(DecimalException):
            exact = Decimal(self._plain(column, text, element))
            if element.lowest <= exact <= element.highest and exact == exact.to_integral_value():
                return int(exact)
        raise Misfit(expected(element))

    def _plain(self, column: str, text: str, element: ElementType) -> str:
        """Returns the number as Python writes one."""
        readings = {
            mark: text.translate(UNGROUP[mark]) for mark in OTHER if NUMBER[mark].fullmatch(text)
        }
        if not readings:
            raise Misfit(expected(element))
        if "." not in text and "," not in text:
            return readings["."]
        mark = self._mark
        if mark and mark not in readings:
            name = "point" if mark == "." else "comma"
            why = "as was stated" if self._is_stated else "as the file's other numbers have"
            raise Misfit(f"a number with a decimal {name}, {why}")
        # Another column's decimal point does not show that the comma in 1,234 parts thousands.
        if mark and (mark in text or len(readings) == 1 or self._may_group(column)):
            return readings[mark]
        raise Misfit("a number that can be read in only one way", SAY_WHICH)

    def _may_group(self, column: str) -> bool:
        return self._has_groups or column in self._shown_in


def expected(element: ElementType) -> str:
    if element.kind == "float":
        return f"a number ({element.name})"
    if element.kind == "integer":
        return f"an integer from {element.lowest} to {element.highest} ({element.name})"
    return "true or false" if element.kind == "boolean" else "text"


def expected_range(element: ElementType) -> str:
    return float_range(element) if element.kind == "float" else expected(element)


def _contains(cells: pa.Array, character: str) -> bool:
    return bool(pc.any(pc.match_substring(cells, character)).as_py())


def _cast_floats(cells: pa.Array) -> Array | None:
    try:
        values: Array = cells.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    return None if np.isinf(values).any() else values  # Arrow takes 1e999 for infinity.


def _cast_integers(cells: pa.Array) -> Array | None:
    if _contains(cells, "."):  # pandas writes 2.0 in a column that has had a blank.
        cells = pc.replace_substring_regex(cells, r"^(-?[0-9]+)\.0$", r"\1")
    if not pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(cells, "-"))).as_py():
        return None  # Arrow would take 0x10.
    try:
        return cells.cast(pa.int64()).to_numpy()  # type: ignore[no-any-return]
    except pa.ArrowInvalid:
        return None
