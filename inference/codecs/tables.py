"""Rows of a table, for a model that has one input for each column."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from inference.codecs.json.plain import SEND_RECORDS
from inference.codecs.json.readers import ARRAYS, OBJECTS, Reader
from inference.codecs.shapes import check_shape, describe_missing
from inference.errors import BadRequest, unexpected
from inference.schema.element_types import Array
from inference.schema.option_kinds import refusal
from inference.schema.signature import Signature, Value
from inference.wording import describe, quote

RECORDS_KEY, SPLIT_KEY = "dataframe_records", "dataframe_split"  # MLflow's
WRAPPING = {"columns", "data", RECORDS_KEY, SPLIT_KEY}

# For some columns' names, the function that takes their cells from a row.
Picker = Callable[[Sequence[str]], Callable[[Any], Any]]


def read_table(
    reader: Reader, value: Any, signature: Signature, where: str
) -> dict[str, Value] | None:
    """Returns None if the body is an object of tensors. Such a body is never taken for a table."""
    if type(value) in ARRAYS:
        return _from_records(reader, value, signature, where)
    if not isinstance(value, OBJECTS):
        return None
    first = next((name for name in signature.inputs if name in value), None)
    if first is not None and type(value[first]) in ARRAYS and first not in WRAPPING:
        return None
    sent = reader.members(value, where, {*signature.inputs, *WRAPPING})
    cells = [sent[name] for name in signature.inputs if name in sent]
    wrappers = _wrappers(sent, signature)
    if len(wrappers) + any(name in sent for name in signature.inputs.keys() - WRAPPING) > 1:
        raise BadRequest(f"{where} has both {quote(wrappers[0])} and other rows; send one table")
    if wrappers in ([RECORDS_KEY], [SPLIT_KEY]):
        reader.ignore_others(sent, wrappers)
    if wrappers == [RECORDS_KEY]:
        return _from_records(reader, sent[RECORDS_KEY], signature, RECORDS_KEY)
    if wrappers:
        table = reader.members(sent[SPLIT_KEY], SPLIT_KEY) if SPLIT_KEY in wrappers else sent
        return _from_split(reader, table, signature)
    some = cells or list(sent.values())
    if some and (isinstance(some[0], OBJECTS) or (not cells and "instances" in sent)):
        raise BadRequest(f"{where} is in none of the forms that a table may have; {SEND_RECORDS}")
    if not some or any(type(each) in ARRAYS for each in some):
        return None
    row = {name: reader.plain(each) for name, each in sent.items()}
    return _checked(_read_records(reader, [row], 0, signature), signature)


def refuse_table(value: Any, signature: Signature, where: str) -> None:
    """Refuses a table for a model whose columns have no names to match the table's by."""
    if type(value) in ARRAYS or (isinstance(value, OBJECTS) and _wrappers(value, signature)):
        ports = (signature.inputs[name] for name in sorted(signature.required_inputs))
        form = ", ".join(f"{quote(port.name)}: {port.describe()}" for port in islice(ports, 5))
        raise BadRequest(
            f"{where} must be a JSON object of the model's inputs, {{{form}}}. Only a model with "
            "one input for each column takes a table; for a matrix, send df.values.tolist()"
        )


def _wrappers(sent: Any, signature: Signature) -> list[str]:
    """Returns the keys under which an object has a table.

    If it has every input, they are only names.
    """
    if all(name in sent for name in signature.required_inputs):
        return []
    is_split = "columns" in sent and "data" in sent and type(sent["data"]) in ARRAYS
    keys = [key for key in (RECORDS_KEY, SPLIT_KEY) if key in sent]
    return [*keys, "data"] if is_split else keys


def _from_records(reader: Reader, value: Any, signature: Signature, where: str) -> dict[str, Value]:
    def read_rows(reader: Reader, rows: Any, first: int) -> dict[str, Array]:
        return _read_records(reader, reader.records(rows, where, first), first, signature)

    return _checked(reader.table(value, read_rows), signature)


def _read_records(
    reader: Reader, rows: list[Any], first: int, signature: Signature
) -> dict[str, Array]:
    if sum(map(len, rows)) > len(rows) * len(signature.inputs):
        reader.ignore_others(sorted(set().union(*rows)), signature.inputs)
    try:
        return _gather(reader, rows, first, lambda names: itemgetter(*names), signature)
    except KeyError:
        at, row = next(
            pair
            for pair in enumerate(rows, first)
            if not pair[1].keys() >= signature.required_inputs
        )
        raise _missing(f"row {at}", row, signature) from None


def _from_split(reader: Reader, table: dict[str, Any], signature: Signature) -> dict[str, Value]:
    columns, rows = reader.plain(table.get("columns")), table.get("data")
    for key, value in (("columns", columns), ("data", rows)):
        if type(value) not in ARRAYS:
            raise refusal(key, "an array", value)
    columns = list(map(str, columns))
    for name, uses in Counter(columns).items():
        if uses > 1 and name in signature.required_inputs:
            raise BadRequest(f"columns: {quote(name)} is given more than once")
    if not signature.required_inputs.issubset(columns):
        raise _missing("columns", columns, signature)
    reader.ignore_others(table, ("columns", "data"))
    reader.ignore_others(columns, signature.inputs)
    places = {name: at for at, name in enumerate(columns)}

    def read_rows(reader: Reader, value: Any, first: int) -> dict[str, Array]:
        rows = reader.plain(value)
        if not set(map(type, rows)) <= {list} or not set(map(len, rows)) <= {len(columns)}:
            for at, row in enumerate(rows, first):
                if type(row) is not list or len(row) != len(columns):
                    got = f"one of {len(row)}" if type(row) is list else describe(row)
                    raise unexpected(f"row {at}", f"an array of {len(columns)} cells", got)
        return _gather(
            reader, rows, first, lambda names: itemgetter(*map(places.get, names)), signature
        )

    return _checked(reader.table(rows, read_rows), signature)


def _checked(columns: dict[str, Array], signature: Signature) -> dict[str, Value]:
    for names in signature.columns:
        check_shape(columns[names[0]].shape, signature.inputs[names[0]])
    return {**columns}


def _gather(
    reader: Reader, rows: list[Any], first: int, picker: Picker, signature: Signature
) -> dict[str, Array]:
    """The columns of one type are converted together. `first` is the number of the first row."""
    tensors: dict[str, Array] = {}
    for names in signature.columns:
        port = signature.inputs[names[0]]
        picked = map(picker(names), rows)
        cells = list(chain.from_iterable(picked) if len(names) > 1 else picked)
        try:
            flat = reader.plain_array(cells, port.element, port.label)
        except BadRequest:
            flat = None
        if flat is None or flat.ndim > 1:
            raise _bad_cell(reader, cells, first, names, signature)
        shape = (len(rows), 1)[: len(port.sizes or ())]
        by_column = flat.reshape(len(rows), len(names)).T.copy().reshape(len(names), *shape)
        tensors.update(zip(names, by_column, strict=True))
    return tensors


def _bad_cell(
    reader: Reader, cells: list[Any], first: int, names: Sequence[str], signature: Signature
) -> BadRequest:
    """Finds it by halves, as converting each cell alone would take microseconds."""
    element, start, end = signature.inputs[names[0]].element, 0, len(cells)

    def fault(start: int, end: int) -> BadRequest | None:
        where = f"row {first + start // len(names)}, column {quote(names[start % len(names)])}"
        if list in set(map(type, cells[start:end])):
            return BadRequest(f"{where}: expected a single value, got an array")
        try:
            reader.plain_array(
                cells[start] if end - start == 1 else cells[start:end], element, where
            )
        except BadRequest as error:
            return error
        return None

    while end - start > 1:
        middle = (start + end) // 2
        start, end = (start, middle) if fault(start, middle) else (middle, end)
    error = fault(start, end)
    assert error
    return error


def _missing(where: str, sent: Collection[str], signature: Signature) -> BadRequest:
    return BadRequest(f"{where}: missing {describe_missing('column', sent, signature, sent)}")
