"""Gives a column of a file the element type that the model has for it."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference.codecs.json.casts import OutOfRange, cast_floats, cast_integers
from inference.codecs.json.plain import LARGEST_EXACT_FLOAT
from inference.codecs.json.values import Misfit
from inference.codecs.table_files.numbers import Numbers, expected, expected_range
from inference.errors import BadRequest, unexpected
from inference.schema.element_types import Array, ElementType
from inference.wording import quote

type Place = Callable[[int], str]  # names one of a batch's rows for the user


class BadCell(Exception):
    """The arguments are the cell's place in its column, what was expected, and perhaps advice."""


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def typed(
    cells: pa.Array, name: str, element: ElementType, numbers: Numbers, place: Place
) -> Array:
    """`name` is the file's for the column."""
    try:
        return _convert(cells, name, element, numbers)
    except OutOfRange as error:
        at, wanted, advice = error.index, expected_range(element), []
    except BadCell as error:
        at, wanted, *advice = error.args
    value = cells[at].as_py()
    got = "an empty cell" if value in (None, "") else quote(str(value))
    raise unexpected(f"{place(at)}, column {quote(name)}", wanted, got).adding("".join(advice))


def _convert(cells: pa.Array, name: str, element: ElementType, numbers: Numbers) -> Array:
    kind = cells.type
    if cells.null_count and element.kind != "float":
        raise BadCell(pc.index(cells.is_null(), True).as_py(), expected(element))
    if element.kind == "string":
        if is_text(kind) or not len(cells):
            return cells.to_numpy(zero_copy_only=False).astype(object, copy=False)  # type: ignore[no-any-return]
    elif is_text(kind):
        texts = cells.fill_null("") if cells.null_count else cells
        return _narrow(_parse(texts, name, element, numbers), element)
    elif pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return _convert(cells.cast(pa.string()), name, element, Numbers("point", is_plain=True))
    elif pa.types.is_boolean(kind):
        return _convert(cells.cast(pa.uint8()), name, element, numbers)
    elif pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return _narrow(cells.to_numpy(zero_copy_only=False), element)  # A null becomes NaN.
    raise BadRequest(
        f"column {quote(name)}: expected {expected(element)} in each cell, got the type "
        f"{quote(str(kind))}. Convert it as it was converted for training"
    )


def _parse(cells: pa.Array, name: str, element: ElementType, numbers: Numbers) -> Array:
    if (values := numbers.read_quickly(cells, element)) is not None:
        return values
    numbers.look_at(name, cells)
    coded, parsed = cells.dictionary_encode(), []
    for code, text in enumerate(coded.dictionary.to_pylist()):  # in the order of their rows
        try:
            parsed.append(numbers.read(name, text, element))
        except Misfit as misfit:
            raise BadCell(pc.index(coded.indices, code).as_py(), *misfit.args) from None
    wide = np.float64 if element.kind == "float" else np.int64 if element.lowest else np.uint64
    return np.array(parsed, wide)[coded.indices.to_numpy()]  # type: ignore[no-any-return]


def _narrow(values: Array, element: ElementType) -> Array:
    if values.dtype == element.dtype:
        return values
    if element.kind == "float":
        return cast_floats(values.astype(np.float64, copy=False), element)
    if values.dtype.kind == "f":
        values = values.astype(np.float64, copy=False)
        is_whole = (values == np.rint(values)) & (np.abs(values) < LARGEST_EXACT_FLOAT)
        if not is_whole.all():
            raise OutOfRange(int(is_whole.argmin()))
        values = values.astype(np.int64)
    return cast_integers(values, element)
