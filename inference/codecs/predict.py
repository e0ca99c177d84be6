"""The bodies of TensorFlow Serving's REST `predict`, which KServe's v1 protocol shares."""

import base64
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from inference.codecs.exchange import Target, TensorExchange
from inference.codecs.instances import read_instances, read_named
from inference.codecs.json.budget import BYTES_A_VALUE
from inference.codecs.json.document import open_document
from inference.codecs.json.readers import Reader
from inference.codecs.json.writer import PIECE, dumps, memory_to_dump
from inference.codecs.shapes import check_unknown_keys
from inference.errors import BadRequest
from inference.schema.option_kinds import AnyJson, Body, String
from inference.schema.packed_strings import unpacked
from inference.system.pacing import CODEC_STRETCH_SECONDS, paced
from inference.wording import quote, quote_all

ROWS, COLUMNS = FORMS = "instances", "inputs"
SIGNATURE, DEFAULT_SIGNATURES = "signature_name", (None, "", "serving_default")
BINARY_KEY, BINARY_SUFFIX = "b64", "_bytes"
# Only a model's signature can check more than this describes.
PREDICT = Body(
    "It has either `instances` or `inputs`.",
    {
        ROWS: AnyJson("An item for each row.", {"type": "array", "items": {}}),
        COLUMNS: AnyJson("An array for each input, or the only input's array."),
        SIGNATURE: String("A version has only one, so another name is reported as ignored."),
    },
    takes_others=True,
    example={ROWS: [[1, 2, 3, 4]]},
    largest=None,
)


class PredictExchange(TensorExchange):
    def __init__(self, target: Target, body: bytes) -> None:
        self.output_names = target.signature.output_names
        open_document(body).read(self._read, target)

    def _read(self, reader: Reader, value: Any, target: Target) -> None:
        sent = reader.members(value, "the body")
        self._form = form = form_of(sent)
        read = read_instances if form == ROWS else read_named
        self.tensors = read(reader, sent[form], target, form).tensors
        check_unknown_keys(reader.ignored, self.tensors, target.signature, form)
        self.ignored = [*reader.ignored, *unused_keys(sent)]

    def encode(self, outputs: Sequence[Any]) -> bytes:
        return write_reply(self._form, self.output_names, outputs)

    def memory_to_encode(self, outputs: Sequence[Any]) -> int:
        rows = sum(len(each) for each in outputs if isinstance(each, np.ndarray) and each.ndim)
        return sum(map(memory_to_dump, outputs)) + rows * BYTES_A_VALUE * (len(outputs) > 1)


def form_of(sent: dict[str, Any]) -> str:
    forms = [key for key in FORMS if key in sent]
    if len(forms) != 1:
        has = f"; it has {quote_all(forms or sent)}" if sent else ""
        raise BadRequest(f"the body must have exactly one of {quote_all(FORMS)}{has}")
    return forms[0]


def unused_keys(sent: dict[str, Any]) -> list[str]:
    named = sent.get(SIGNATURE)
    is_default = (named is None or type(named) is str) and named in DEFAULT_SIGNATURES
    return [key for key in sent if key not in FORMS and not (key == SIGNATURE and is_default)]


def may_have_binary(body: bytes) -> bool:
    return b'"%b"' % BINARY_KEY.encode() in body


def read_plainly(body: bytes) -> dict[str, Any]:
    """Returns the body as Python's own objects, whose memory has been counted."""

    def read(reader: Reader, value: Any) -> dict[str, Any]:
        return {key: reader.plain(item) for key, item in reader.members(value, "the body").items()}

    return open_document(body).read(read)


def binary_text(value: Any) -> str | None:
    """Returns the base64 in a value such as {"b64": "aGk="}."""
    is_binary = type(value) is dict and value.keys() == {BINARY_KEY}
    return value[BINARY_KEY] if is_binary and type(value[BINARY_KEY]) is str else None


def with_strings_decoded(value: Any, depth: int = 40) -> Any:
    if (text := binary_text(value)) is not None:
        try:
            return base64.b64decode(text, validate=True).decode()
        except ValueError:
            raise BadRequest(
                f"{quote(BINARY_KEY)}: expected base64 of UTF-8 text, as an ONNX string must be"
            ) from None
    if depth and type(value) is list:
        return [with_strings_decoded(item, depth - 1) for item in value]
    if depth and type(value) is dict:
        return {key: with_strings_decoded(item, depth - 1) for key, item in value.items()}
    return value


def write_reply(form: str, names: Sequence[str], outputs: Sequence[Any]) -> bytes:
    """A lone output goes without its name. In row form, several become an object for each row."""
    named = {
        name: _as_sent(name, unpacked(output)) for name, output in zip(names, outputs, strict=True)
    }
    key = "predictions" if form == ROWS else "outputs"
    if len(named) == 1 or form == COLUMNS:
        return dumps({key: named[names[0]] if len(named) == 1 else named})
    named = {name: output for name, output in named.items() if output is not None}
    counts = {name: _count_rows(output) for name, output in named.items()}
    if None in counts.values() or len(set(counts.values())) > 1:
        found = ", ".join(f"{quote(name)} has {count or 'none'}" for name, count in counts.items())
        raise BadRequest(
            f"the outputs have no rows in common ({found}), so send `{COLUMNS}` and not `{ROWS}`"
        )
    return write_records(named, _cells)


def write_records(columns: Mapping[str, Any], cells: Callable[[Any], Sequence[Any]]) -> bytes:
    """Writes an object for each row, in pieces. `cells` takes a slice of a column apart."""

    def write_piece(start: int) -> bytes:
        parts = (cells(column[start : start + step]) for column in columns.values())
        records = [dict(zip(columns, row, strict=True)) for row in zip(*parts, strict=True)]
        return dumps(records)[1:-1]

    rows = len(next(iter(columns.values()), ()))
    step = max(PIECE // max(sum(np.size(column[:1]) for column in columns.values()), 1), 1)
    pieces = map(write_piece, range(0, rows, step))
    written = paced(pieces, CODEC_STRETCH_SECONDS) if rows > step else pieces
    return b'{"predictions":[%b]}' % b",".join(written)


def _count_rows(output: Any) -> int | None:
    has_rows = output.ndim if isinstance(output, np.ndarray) else isinstance(output, list)
    return len(output) if has_rows else None


def _cells(column: Any) -> Any:
    """A cell stays an array, if of no axes, so that it has the digits of its own type."""
    is_array = isinstance(column, np.ndarray)
    return [column[at, ...] for at in range(len(column))] if is_array else column


def _as_sent(name: str, output: Any) -> Any:
    if name.endswith(BINARY_SUFFIX) and isinstance(output, np.ndarray) and output.dtype.hasobject:
        encoded = [{BINARY_KEY: base64.b64encode(text.encode()).decode()} for text in output.flat]
        return np.array(encoded, object).reshape(output.shape)
    return output
