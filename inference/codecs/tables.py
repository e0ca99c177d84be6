"""Rows of a table in JSON, for a model whose columns have names."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from inference.codecs.columns import Block, Table
from inference.codecs.json.plain import SEND_RECORDS
from inference.codecs.json.readers import ARRAYS, OBJECTS, Reader
from inference.errors import BadRequest, unexpected
from inference.schema.element_types import Array
from inference.schema.option_kinds import refusal
from inference.schema.signature import Signature
from inference.wording import describe, quote

RECORDS_KEY, SPLIT_KEY = "dataframe_records", "dataframe_split"  # MLflow's
WRAPPING = {"columns", "data", RECORDS_KEY, SPLIT_KEY}

# For some columns' names, the function that takes their cells from a row.
Picker = Callable[[Sequence[str]], Callable[[Any], Any]]


def read_table(reader: Reader, value: Any, table: Table, where: str) -> dict[str, Array] | None:
    """Returns None if the body is an object of tensors. Such a body is never taken for a table."""
    if type(value) in ARRAYS:
        return from_records(reader, value, table, where)
    if not isinstance(value, OBJECTS) or _is_tensors(value, table):
        return None
    columns = table.columns
    sent = reader.members(value, where, {*columns, *WRAPPING})
    cells = [sent[name] for name in columns if name in sent]
    wrappers = [] if len(cells) == len(columns) else _wrappers(sent)
    if len(wrappers) + any(name in sent for name in columns.keys() - WRAPPING) > 1:
        raise BadRequest(f"{where} has both {quote(wrappers[0])} and other rows; send one table")
    if wrappers in ([RECORDS_KEY], [SPLIT_KEY]):
        reader.ignore_others(sent, wrappers)
    if wrappers == [RECORDS_KEY]:
        return from_records(reader, sent[RECORDS_KEY], table, RECORDS_KEY)
    if wrappers:
        split = reader.members(sent[SPLIT_KEY], SPLIT_KEY) if SPLIT_KEY in wrappers else sent
        return from_split(reader, split, table)
    some = cells or list(sent.values())
    if some and (isinstance(some[0], OBJECTS) or (not cells and "instances" in sent)):
        raise BadRequest(f"{where} is in none of the forms that a table may have; {SEND_RECORDS}")
    if not some or any(type(each) in ARRAYS for each in some):
        return _from_columns(reader, sent, table, where) if cells and table.is_renamed else None
    row = {name: reader.plain(each) for name, each in sent.items()}
    return table.checked(read_records(reader, [row], 0, table))


def _is_tensors(value: Any, table: Table) -> bool:
    first = next((name for name in table.layout if name in value), None)
    if first is None or type(value[first]) not in ARRAYS:
        return False
    if not table.is_renamed:
        return first not in WRAPPING
    # A column may have the name of the matrix that it is a part of, and `data` may be either.
    if len(value) == 1:
        return True
    others = [name for name in value if name not in table.layout]
    is_split = first == "data" and "columns" in others
    return not is_split and table.columns.keys().isdisjoint(others)


def refuse_table(value: Any, signature: Signature, where: str) -> None:
    """Refuses a table for a model whose columns have no names to match the table's by."""
    # If it has every input, the keys that would wrap a table are only names.
    if type(value) in ARRAYS or (
        isinstance(value, OBJECTS)
        and not all(name in value for name in signature.required_inputs)
        and _wrappers(value)
    ):
        ports = (signature.inputs[name] for name in sorted(signature.required_inputs))
        form = ", ".join(f"{quote(port.name)}: {port.describe()}" for port in islice(ports, 5))
        raise BadRequest(
            f"{where} must be a JSON object of the model's inputs, {{{form}}}. Its columns have no "
            "names: state them with --table, or for a matrix, send df.values.tolist()"
        )


def _wrappers(sent: Any) -> list[str]:
    """Returns the keys under which an object has a table."""
    is_split = "columns" in sent and "data" in sent and type(sent["data"]) in ARRAYS
    keys = [key for key in (RECORDS_KEY, SPLIT_KEY) if key in sent]
    return [*keys, "data"] if is_split else keys


def from_records(reader: Reader, value: Any, table: Table, where: str) -> dict[str, Array]:
    def read_rows(reader: Reader, rows: Any, first: int) -> dict[str, Array]:
        return read_records(reader, reader.records(rows, where, first), first, table)

    return table.checked(reader.table(value, read_rows))


def read_records(reader: Reader, rows: list[Any], first: int, table: Table) -> dict[str, Array]:
    if sum(map(len, rows)) > len(rows) * len(table.columns):
        reader.ignore_others(sorted(set().union(*rows)), table.columns)
    try:
        return _gather(reader, rows, first, lambda names: itemgetter(*names), table)
    except KeyError:
        for at, row in enumerate(rows, first):
            table.require(row, f"row {at}")
        raise


def from_split(reader: Reader, split: dict[str, Any], table: Table) -> dict[str, Array]:
    columns, rows = reader.plain(split.get("columns")), split.get("data")
    for key, value in (("columns", columns), ("data", rows)):
        if type(value) not in ARRAYS:
            raise refusal(key, "an array", value)
    columns = list(map(str, columns))
    for name, uses in Counter(columns).items():
        if uses > 1 and name in table.columns:
            raise BadRequest(f"columns: {quote(name)} is given more than once")
    table.require(columns, "columns")
    reader.ignore_others(split, ("columns", "data"))
    reader.ignore_others(columns, table.columns)
    places = {name: at for at, name in enumerate(columns)}

    def read_rows(reader: Reader, value: Any, first: int) -> dict[str, Array]:
        rows = reader.plain(value)
        check_row_lengths(rows, len(columns), first)
        return _gather(
            reader, rows, first, lambda names: itemgetter(*map(places.get, names)), table
        )

    return table.checked(reader.table(rows, read_rows))


def check_row_lengths(rows: list[Any], length: int, first: int = 0) -> None:
    if not set(map(type, rows)) <= {list} or not set(map(len, rows)) <= {length}:
        for at, row in enumerate(rows, first):
            if type(row) is not list or len(row) != length:
                got = f"one of {len(row)}" if type(row) is list else describe(row)
                raise unexpected(f"row {at}", f"an array of {length} cells", got)


def _from_columns(
    reader: Reader, sent: dict[str, Any], table: Table, where: str
) -> dict[str, Array]:
    """Reads an array for each column, which is what tensors are if each input is one column."""
    table.require(sent, where)
    reader.ignore_others(sent, table.columns)
    cells: dict[str, Array] = {}
    first = next(iter(table.columns))
    for name, column in table.columns.items():
        place = f"column {quote(name)}"
        array = reader.array(sent[name], column.element, place)
        if array.shape[1:] not in ((), (1,)) or not array.ndim:
            raise BadRequest(f"{place}: expected an array with a single value for each row")
        cells[name] = array.reshape(-1)
        if len(array) != len(cells[first]):
            raise BadRequest(
                f"{place}: expected {len(cells[first])} values as in column {quote(first)}, got "
                f"{len(array)}"
            )
    return table.feeds(cells)


def _gather(
    reader: Reader, rows: list[Any], first: int, picker: Picker, table: Table
) -> dict[str, Array]:
    """`first` is the number of the first row."""
    tensors: dict[str, Array] = {}
    for block in table.blocks:
        picked = map(picker(block.columns), rows)
        cells = list(chain.from_iterable(picked) if len(block.columns) > 1 else picked)
        try:
            flat = reader.plain_array(cells, block.port.element, block.port.label)
        except BadRequest:
            flat = None
        if flat is None or flat.ndim > 1:
            raise _bad_cell(reader, cells, first, block)
        tensors.update(block.split(flat))
    return tensors


def _bad_cell(reader: Reader, cells: list[Any], first: int, block: Block) -> BadRequest:
    """Finds it by halves, as converting each cell alone would take microseconds."""
    element, names, start, end = block.port.element, block.columns, 0, len(cells)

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
