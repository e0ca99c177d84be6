"""The sessions API's bodies: an object of nested arrays or a table in, and such an object out."""

import math
import re
from collections.abc import Sequence
from typing import Any

from inference.codecs.columns import Table
from inference.codecs.exchange import TensorExchange
from inference.codecs.json.document import Document, LargeDocument, open_document
from inference.codecs.json.readers import FastReader, HandOver, Reader
from inference.codecs.json.writer import dumps
from inference.codecs.patterns import JsonPattern, Unlike
from inference.codecs.shapes import check_together, check_unknown_keys, fit_nested
from inference.codecs.tables import read_table, refuse_table
from inference.errors import BadRequest
from inference.schema.element_types import BY_NAME
from inference.schema.option_kinds import Schema
from inference.schema.signature import Port, Signature, Value
from inference.wording import quote

SMALL_COLUMN = 200  # bytes
FRAME_KEYS = {"api_key", "model", "version", "data"}

# Only a model's signature can say more than these do.
_BY_NAME: Schema = {"type": "object", "additionalProperties": {"nullable": True}}
TENSORS: Schema = _BY_NAME | {
    "description": "A nested array for each name. NaN and the infinities are the strings "
    '"NaN", "Infinity" and "-Infinity".',
    "example": {"x": [[1, 2, 3, 4]]},
}
TENSORS_OR_ROWS: Schema = {
    "oneOf": [TENSORS, {"type": "array", "items": _BY_NAME}],
    "example": TENSORS["example"],
}


class SessionsExchange(TensorExchange):
    def __init__(
        self,
        signature: Signature,
        body: bytes | Document | LargeDocument,
        table: Table | None = None,
    ) -> None:
        """`body` is a REST body, or a TCP frame's document, which has the inputs under `data`.

        Without the version's `table`, the only columns are the model's own inputs.
        """
        if table is None and signature.is_table:
            table = Table.of(signature, {})
        if isinstance(body, bytes):
            open_document(body).read(self._read, signature, table, "the body", len(body))
        else:
            body.read(self._read_frame, signature, table)
        self.output_names = signature.output_names

    def _read(
        self,
        reader: Reader,
        value: Any,
        signature: Signature,
        table: Table | None,
        where: str,
        size: float,
    ) -> None:
        if table and (rows := read_table(reader, value, table, where)):
            self.tensors, self.table = rows, table
        else:
            self.tensors = _read_tensors(reader, value, signature, table, where, size)
        self.ignored = reader.ignored
        if reader.ignored:
            check_unknown_keys(reader.ignored, self.tensors, signature, where)

    def _read_frame(
        self, reader: Reader, value: Any, signature: Signature, table: Table | None
    ) -> None:
        frame = reader.members(value, "the JSON")
        self._read(reader, frame.get("data"), signature, table, "data", math.inf)
        if not frame.keys() <= FRAME_KEYS:
            unknown = [key for key in frame if key not in FRAME_KEYS]
            check_unknown_keys(unknown, self.tensors, signature, "the JSON, outside `data`")

    def pattern(self, body: bytes, signature: Signature, is_frame: bool = False) -> JsonPattern:
        if self.table and self.table.is_renamed:
            raise Unlike
        names = list(self.tensors)

        def take(document: Any) -> list[Any]:
            return [*map((document["data"] if is_frame else document).pop, names)]

        return JsonPattern(body, self.tensors, signature, take)

    def encode(self, outputs: Sequence[Any]) -> bytes:
        return dumps(dict(zip(self.output_names, outputs)))  # noqa: B905


def _read_tensors(
    reader: Reader, value: Any, signature: Signature, table: Table | None, where: str, size: float
) -> dict[str, Value]:
    is_small = signature.has_many_alike and size < SMALL_COLUMN * len(signature.inputs)
    if is_small and isinstance(reader, FastReader):
        return _read_together(reader, value, signature)
    try:
        return read_inputs(reader, value, signature, where)
    except BadRequest:
        if not table:
            refuse_table(value, signature, where)
        raise


def _read_together(reader: FastReader, value: Any, signature: Signature) -> dict[str, Value]:
    """Many small inputs of one type and shape are decoded as the rows of one array."""
    sent = reader.plain_members(value)
    if not sent.keys() >= signature.required_inputs:
        raise HandOver
    tensors: dict[str, Value] = {}
    for names in signature.columns:
        port = signature.inputs[names[0]]
        stacked = reader.plain_array([sent[name] for name in names], port.element, port.label)
        shape = fit_nested(stacked[0, ...], port).shape
        tensors.update(zip(names, stacked.reshape(len(names), *shape), strict=True))
    check_together(tensors, signature, sent)
    if len(sent) > len(tensors):
        reader.ignore_others(sent, tensors)
    return tensors


def read_inputs(reader: Reader, value: Any, signature: Signature, where: str) -> dict[str, Value]:
    ports = signature.inputs
    sent = reader.members(value, where, ports)
    tensors: dict[str, Value] = {}
    for name, item in sent.items():
        port = ports.get(name)
        if port is None:
            reader.ignored.append(name)
        elif item is None and not port.required:
            continue
        elif port.container == "tensor":
            read = reader.strings if port.element.kind == "string" else reader.array
            tensors[name] = fit_nested(read(item, port.element, port.label), port)
        elif port.container == "map":
            tensors[name] = _read_map(reader, item, port, port.label)
        else:
            tensors[name] = _read_sequence(reader, item, port)
    check_together(tensors, signature, sent)
    return tensors


def _read_sequence(reader: Reader, value: Any, port: Port) -> list[Any]:
    members: list[Any] = []
    for index, item in enumerate(reader.items(value, port.label)):
        where = f"{port.label}, item {index}"
        if port.key:
            members.append(_read_map(reader, item, port, where))
        else:
            members.append(fit_nested(reader.array(item, port.element, where), port))
    return members


def _read_map(reader: Reader, value: Any, port: Port, where: str) -> dict[Any, Any]:
    assert port.key
    entries = {}
    for text, item in reader.members(value, where).items():
        at = f"{where}, key {quote(text)}"
        is_number = port.key is BY_NAME["int64"] and re.fullmatch(r"0|-?[1-9][0-9]{0,30}", text)
        try:
            key = reader.array(int(text) if is_number else text, port.key, at).item()
            array = reader.array(item, port.element, at)
            if array.ndim:
                raise BadRequest(f"{at}: expected a single value, got an array")
        except BadRequest as error:  # A map's keys are the caller's values too.
            raise BadRequest(str(error), f"{where}: a key or its value does not fit") from None
        entries[key] = array.item()
    return entries
