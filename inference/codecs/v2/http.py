"""The Open Inference Protocol's inference request and reply, in JSON and with binary tensors."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from inference.codecs.exchange import Target
from inference.codecs.json.document import open_document
from inference.codecs.json.readers import Reader
from inference.codecs.json.writer import dumps
from inference.codecs.patterns import JsonPattern, Pattern, Unlike
from inference.codecs.shapes import check_together, only_filling
from inference.codecs.v2 import request as described
from inference.codecs.v2 import rules
from inference.codecs.v2.binary import LENGTH, read_input, read_tensor, write_tensor
from inference.codecs.v2.binary_pattern import BinaryPattern
from inference.codecs.v2.columns import read_columns
from inference.codecs.v2.exchange import V2Tensors, Wanted
from inference.errors import BadRequest
from inference.schema.element_types import BY_DTYPE
from inference.schema.option_kinds import refusal
from inference.schema.signature import Port, Signature, Tensor, Tensors, Value
from inference.wording import is_unicode, quote

Binary = bytes | memoryview

NO_PARAMETERS: Mapping[str, object] = {}
# The names that have an effect. Any other is reported as ignored.
REQUEST_FIELDS, REQUEST_PARAMETERS = {*described.REQUEST.fields}, {*described.PARAMETERS.fields}
INPUT_FIELDS, INPUT_PARAMETERS = {*described.INPUT.fields}, {*described.INPUT_PARAMETERS.fields}
OUTPUT_FIELDS, OUTPUT_PARAMETERS = {*described.OUTPUT.fields}, {*described.OUTPUT_PARAMETERS.fields}


class V2Exchange(V2Tensors):
    header_length: int | None = None  # of the reply, once it is encoded, if it has a binary tail

    def __init__(self, target: Target, header: bytes | None, tail: Binary) -> None:
        """`header` is the JSON, or None for a raw request. `tail` is the binary tensors."""
        super().__init__(target)
        signature = self.signature
        self._id: Any = None
        if header is None:
            self.tensors = _read_raw(signature, tail)
            self.choose_outputs({}, binary=True)
        else:
            open_document(header).read(self._read, signature, tail)

    def _read(self, reader: Reader, value: Any, signature: Signature, tail: Binary) -> None:
        request = reader.members(value, "the body")
        self._id = request.get("id")
        if self._id is not None and (type(self._id) is not str or not is_unicode(self._id)):
            raise refusal("id", "a string", self._id)
        parameters = NO_PARAMETERS
        if "parameters" in request:
            parameters = _parameters(reader, request, "parameters")
        self.tensors = _read_inputs(reader, request.get("inputs"), signature, tail)
        binary = False
        if parameters:
            binary = _flag(parameters, "binary_data_output", False, "parameters")
            microseconds = rules.count(parameters.get("timeout", 0), "parameters.timeout")
            priority = rules.count(parameters.get("priority", 0), "parameters.priority")
            reader.ignored += self.schedule(microseconds, priority)
        outputs = request.get("outputs")
        entries = [] if outputs is None else reader.items(outputs, "outputs")
        self.choose_outputs(_read_outputs(reader, entries, signature, binary), binary)
        if not (request.keys() <= REQUEST_FIELDS and parameters.keys() <= REQUEST_PARAMETERS):
            unused = [*request.keys() - REQUEST_FIELDS, *parameters.keys() - REQUEST_PARAMETERS]
            rules.check_unused(parameters, unused, self.tensors, signature)
            reader.ignore_others(request, REQUEST_FIELDS)
            reader.ignore_others(parameters, REQUEST_PARAMETERS, "parameters.")
        self.ignored = reader.ignored

    def pattern(self, body: bytes, json_length: int | None) -> Pattern:
        """`json_length` is what the request's head declares, if it does."""
        if not self._view.passes_through(self.output_names):
            raise Unlike
        if json_length is None:
            return JsonPattern(body, self.tensors, self.signature, _take_data)
        return BinaryPattern(body, json_length, self.tensors, self.signature)

    def encode(self, outputs: Sequence[Any]) -> bytes:
        target = self._target
        entries, buffers = [], []
        for name, array, binary in self.results(outputs):
            entry: dict[str, object] = {
                "name": name,
                "datatype": BY_DTYPE[array.dtype].v2_name,
                "shape": array.shape,
            }
            if binary:
                buffers.append(write_tensor(array))
                entry["parameters"] = {"binary_data_size": len(buffers[-1])}
            else:
                entry["data"] = array.ravel()
            entries.append(entry)
        reply = {"model_name": target.model, "model_version": target.version, "outputs": entries}
        if self._id is not None:
            reply["id"] = self._id
        header = dumps(reply)
        self.header_length = len(header) if buffers else None
        return b"".join([header, *buffers]) if buffers else header


def _take_data(request: Any) -> list[Any]:
    return [entry.pop("data") for entry in request["inputs"]]


def _read_inputs(
    reader: Reader, value: Any, signature: Signature, tail: Binary
) -> dict[str, Value]:
    if signature.has_many_alike and (columns := read_columns(reader, value, signature, tail)):
        return columns
    tensors: dict[str, Value] = {}
    used = 0
    for item in reader.items(value, "inputs"):
        entry = reader.members(item, "an entry of inputs")
        port = rules.find_input(entry.get("name"), entry.get("datatype"), signature, tensors)
        where, element = port.label, port.element
        shape = _read_shape(reader, entry.get("shape"), port)
        parameters = _parameters(reader, entry, where) if "parameters" in entry else NO_PARAMETERS
        if not (entry.keys() <= INPUT_FIELDS and parameters.keys() <= INPUT_PARAMETERS):
            reader.ignore_others(entry, INPUT_FIELDS, f"inputs.{port.name}.")
            reader.ignore_others(parameters, INPUT_PARAMETERS, f"inputs.{port.name}.parameters.")
        data = entry.get("data")
        if "binary_data_size" in parameters:
            size = rules.count(parameters["binary_data_size"], f"{where}, binary_data_size")
            if data is not None:
                raise BadRequest(f"{where}: give either data or binary_data_size, not both")
            if used + size > len(tail):
                raise BadRequest(
                    f"{where}: binary_data_size is {size}, but {len(tail) - used} bytes are left "
                    "after the JSON, whose length Inference-Header-Content-Length must give"
                )
            array = read_input(memoryview(tail)[used : used + size], element, shape, where)
            used += size
        elif data is None:
            raise BadRequest(f"{where}: expected data, or parameters.binary_data_size")
        else:
            read = reader.strings if element.kind == "string" else reader.array
            array = _reshape(read(data, element, where), shape, where)
        tensors[port.name] = array.reshape(()) if port.sizes == () else array
    if used != len(tail):
        raise BadRequest(f"the body ends with {len(tail) - used} bytes that belong to no input")
    rules.check_inputs(tensors, signature)
    return tensors


def _read_shape(reader: Reader, value: Any, port: Port) -> list[int]:
    where = f"{port.label}, shape"
    shape = reader.items(value, where)
    rules.check_input_shape(shape, port, where)
    return shape


def _reshape(array: Tensor, shape: list[int], where: str) -> Tensor:
    if array.size != math.prod(shape):
        raise BadRequest(
            f"{where}: the shape {shape} takes {math.prod(shape)} values, got {array.size}"
        )
    if array.ndim > 1 and array.size > 1 and list(array.shape) != shape:
        raise BadRequest(
            f"{where}: the shape is {shape}, but data is nested as {list(array.shape)}"
        )
    return array.reshape(shape)


def _read_outputs(
    reader: Reader, entries: list[Any], signature: Signature, binary: bool
) -> dict[str, Wanted]:
    wanted: dict[str, Wanted] = {}
    for item in entries:
        entry = reader.members(item, "an entry of outputs")
        port = rules.find_port(entry.get("name"), signature.outputs, "output", wanted)
        where = f"output {quote(port.name)}"
        parameters = _parameters(reader, entry, where)
        if not (entry.keys() <= OUTPUT_FIELDS and parameters.keys() <= OUTPUT_PARAMETERS):
            reader.ignore_others(entry, OUTPUT_FIELDS, f"outputs.{port.name}.")
            reader.ignore_others(parameters, OUTPUT_PARAMETERS, f"outputs.{port.name}.parameters.")
        classes = rules.count(parameters.get("classification", 0), f"{where}, classification")
        wanted[port.name] = Wanted(_flag(parameters, "binary_data", binary, where), classes)
    return wanted


def _read_raw(signature: Signature, body: Binary) -> Tensors:
    if len(signature.required_inputs) != 1:
        raise BadRequest(
            "a raw binary request needs a model with one input, and this has "
            f"{len(signature.required_inputs)}"
        )
    (name,) = signature.required_inputs
    port = rules.expressible_input(signature.inputs[name])
    sizes = list((-1,) if port.sizes is None else port.sizes)
    if sizes.count(-1) > 1 and port.has_batch_axis:
        sizes[0] = 1
    if port.element.kind == "string":
        count, body = 1, LENGTH.pack(len(body)) + body
    else:
        count = len(body) // port.element.dtype.itemsize
    shape = only_filling(count, sizes)
    if shape is None:
        raise BadRequest(
            f"{port.label}: {count} values do not fill {port.describe()} in exactly one way"
        )
    tensors = {name: read_tensor(memoryview(body), port.element, shape, port.label)}
    check_together(tensors, signature, ())
    return tensors


def _parameters(reader: Reader, owner: Mapping[str, object], where: str) -> Mapping[str, object]:
    value = owner.get("parameters")
    if value is None:
        return NO_PARAMETERS
    parameters = reader.members(value, where)
    rules.check_no_shared_memory(parameters, where)
    return parameters


def _flag(parameters: Mapping[str, object], name: str, default: bool, where: str) -> bool:
    value = parameters.get(name, default)
    if type(value) is not bool:
        raise refusal(f"{where}, {name}", "true or false", value)
    return value
