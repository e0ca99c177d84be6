"""Parses a request far enough to name its model, and leaves large tensors where they lie."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from inference.codecs.json.budget import Budget
from inference.codecs.v2.grpc.wire import lift
from inference.errors import BadRequest
from inference.schema.triton.messages import message

InferRequest = message("ModelInferRequest")
INPUTS = InferRequest.DESCRIPTOR.fields_by_name["inputs"]
RAW = InferRequest.DESCRIPTOR.fields_by_name["raw_input_contents"]
CONTENTS = INPUTS.message_type.fields_by_name["contents"]
SMALL_MESSAGE = 65536  # Up to this many bytes, it is quickest to parse all of it.


class ParsedRequest(NamedTuple):
    request: Any
    raw: Sequence[bytes | memoryview]
    # Only for a large message: each input's `contents` unparsed, and the memory spent so far.
    contents: Sequence[Sequence[memoryview]] = ()
    budget: Budget | None = None


def parse_request(body: bytes | memoryview) -> ParsedRequest:
    try:
        if len(body) <= SMALL_MESSAGE:
            request = InferRequest.FromString(body)
            return ParsedRequest(request, request.raw_input_contents)
        return parse_large(memoryview(body))
    except DecodeError as error:
        raise malformed(InferRequest, error) from None


def parse_large(body: memoryview) -> ParsedRequest:
    budget, contents = Budget(len(body)), []
    rest, (inputs, raw) = lift(body, budget, INPUTS.number, RAW.number)
    request = InferRequest.FromString(rest)
    for entry in inputs:
        rest, (parts,) = lift(entry, budget, CONTENTS.number)
        request.inputs.add().MergeFromString(rest)
        contents.append(parts)
    return ParsedRequest(request, raw, contents, budget)


def malformed(kind: Any, error: DecodeError) -> BadRequest:
    return BadRequest(f"the message is not a valid {kind.DESCRIPTOR.name}: {error}")


def read_parameters(parameters: Any) -> dict[str, Any]:
    """Takes a map whose values are each one of several kinds. One that is unset becomes None."""
    values = {}
    for name in parameters:
        chosen = parameters[name].ListFields()
        values[name] = chosen[0][1] if chosen else None
    return values
