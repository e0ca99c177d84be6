"""TensorFlow Serving's two forms of a request, `instances` and `inputs`. MLflow takes them too."""

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from inference.codecs.columns import Table, column_inputs, lay_out
from inference.codecs.exchange import Target
from inference.codecs.json.readers import ARRAYS, OBJECTS, Reader
from inference.codecs.json.values import Within
from inference.codecs.sessions import read_inputs
from inference.codecs.shapes import check_shape, check_together, describe_missing, fit_nested
from inference.codecs.tables import read_records, read_table
from inference.errors import BadRequest
from inference.schema.element_types import Array
from inference.schema.option_kinds import refusal
from inference.schema.signature import Port, Signature, Tensors
from inference.wording import quote_all


class Decoded(NamedTuple):
    tensors: Tensors
    table: Table | None = None  # what made the tensors, if they came as rows by name


def read_named(reader: Reader, value: Any, target: Target, where: str = "inputs") -> Decoded:
    """Reads an object of inputs or of columns, or the value of the model's only input."""
    if not isinstance(value, OBJECTS):
        if type(value) in ARRAYS and reader.holds_objects(value):
            return read_instances(reader, value, target, where)
        port = only_input(target.signature, where)
        if port.container != "tensor":
            raise refusal(where, "an object", value)
        array = reader.array(value, port.element, where)
        is_one_row = not array.ndim and port.sizes and set(port.sizes) <= {-1, 1}
        return Decoded({port.name: fit_nested(array.reshape(1) if is_one_row else array, port)})
    if target.table and (rows := read_table(reader, value, target.table, where)):
        return Decoded(rows, target.table)
    return Decoded(read_inputs(reader, value, target.signature, where))


def read_instances(reader: Reader, value: Any, target: Target, where: str = "instances") -> Decoded:
    """Reads an item for each row: an object of columns or of inputs, or the only input's row."""
    if type(value) not in ARRAYS:
        raise refusal(where, "an array", value)
    if not reader.holds_objects(value):
        port = only_input(target.signature, where)
        return Decoded({port.name: fit_rows(reader.array(value, port.element, where), port)})
    signature, table = target.signature, target.table
    # A large body is read in pieces, and each must be like the first.
    shapes: dict[str, tuple[int, ...]] = {}

    def read_rows(reader: Reader, value: Any, first: int) -> dict[str, Array]:
        nonlocal table
        rows = reader.records(value, where, first)
        if not first:
            table = _table_for(rows[0], target)
        if table:
            return read_records(reader, rows, first, table)
        tensors = stack(reader, rows, first, signature)
        found = {name: array.shape[1:] for name, array in tensors.items()}
        if first and found != shapes:
            raise BadRequest(f"row {first}: its inputs or their shapes are not those of row 0")
        shapes.update(found)
        return tensors

    tensors = reader.table(value, read_rows)
    if table:
        return Decoded(table.checked(tensors), table if table is target.table else None)
    return Decoded(fit_together(tensors, signature))


def _table_for(row: Mapping[str, Any], target: Target) -> Table | None:
    """Returns the table that the first row is from, or None if it holds a row of each input."""
    signature, table = target.signature, target.table
    if row.keys().isdisjoint(signature.inputs):
        if not (table and row.keys() & table.columns) and (numbered := numbered_table(target, row)):
            return numbered
        if table is None:
            refuse_unnamed(target, row)
    # A table's cells are single values.
    return None if any(type(row.get(name)) is list for name in signature.inputs) else table


def numbered_table(target: Target, sent: Collection[str]) -> Table | None:
    """pandas numbers the columns of a frame that was made from an array, in their order."""
    numbers = list(map(str, range(len(sent))))
    if not sent or set(sent) != set(numbers) or len(column_inputs(target.signature)) != 1:
        return None
    return Table(target.signature, lay_out(target.signature, numbers))


def refuse_unnamed(target: Target, sent: Collection[str]) -> None:
    """Names that are not a lone matrix's own must have been meant for its columns."""
    ports = [target.signature.inputs[name] for name in target.signature.required_inputs]
    if len(ports) == 1 and len(ports[0].sizes or ()) == 2 and len(sent) > 1:
        target.require_table()


def stack(reader: Reader, rows: list[Any], first: int, signature: Signature) -> dict[str, Array]:
    """Returns each input that the first row has, with a leading axis for the rows."""
    names = [name for name in signature.inputs if name in rows[0]]
    needed = {*names, *signature.required_inputs}
    for at, row in enumerate(rows, first):
        if not row.keys() >= signature.required_inputs:
            raise BadRequest(f"row {at}: missing {describe_missing('input', row, signature, row)}")
        if row.keys() & signature.inputs.keys() != needed:
            raise BadRequest(
                f"row {at}: expected the same inputs as the others, {quote_all(names)}"
            )
    reader.ignore_others(sorted(set().union(*rows)), signature.inputs)
    tensors = {}
    for name in names:
        port = _tensor_port(signature.inputs[name])
        cells = [reader.plain(row[name]) for row in rows]
        tensors[name] = reader.plain_array(cells, port.element, Within(port.label, (first,)))
    return tensors


def fit_together(tensors: Mapping[str, Array], signature: Signature) -> dict[str, Array]:
    fitted = {name: fit_rows(array, signature.inputs[name]) for name, array in tensors.items()}
    check_together(fitted, signature, fitted)
    return fitted


def fit_rows(array: Array, port: Port) -> Array:
    """Fits an array whose first axis counts rows. A data frame's cell holds its tensor flat."""
    if not array.size:
        return fit_nested(array, _tensor_port(port))  # type: ignore[return-value]
    inner, sizes = array.shape[1:], _tensor_port(port).sizes
    if sizes and len(sizes) != array.ndim and sum(size > 1 for size in inner) <= 1:
        wanted = (1,) if sizes[1:] == (-1,) and not inner else sizes[1:]
        if -1 not in wanted and math.prod(wanted) == math.prod(inner):
            array = array.reshape(len(array), *wanted)
    check_shape(array.shape, port)
    return array


def _tensor_port(port: Port) -> Port:
    if port.container != "tensor":
        raise BadRequest(f"{port.label} is {port.describe()}, so send it by name under `inputs`")
    return port


def only_input(signature: Signature, where: str) -> Port:
    names = [name for name, port in signature.inputs.items() if port.required]
    if len(names) != 1:
        raise BadRequest(f"{where}: the model's inputs must be named; they are {quote_all(names)}")
    return signature.inputs[names[0]]
