import contextvars
from contextlib import suppress
from unittest import mock

import numpy as np
import pytest
from hypothesis import strategies as st

from inference.codecs.exchange import Target
from inference.codecs.v2.grpc import contents, parsing
from inference.codecs.v2.grpc.exchange import GrpcExchange
from inference.codecs.v2.grpc.wire import field_head
from inference.errors import BadRequest, TooLarge
from inference.schema.element_types import BY_NAME, ELEMENT_TYPES
from inference.system.memory import HOLDING, Holding, MemoryAccount
from tests.codecs.strategies import arrays, assert_same, echoing
from tests.support.grpc_clients import TYPED_LISTS, infer_request, messages, outputs_of
from tests.support.properties import for_all

v2_elements = st.sampled_from([each for each in ELEMENT_TYPES if each.v2_name])
typed_elements = st.sampled_from([each for each in ELEMENT_TYPES if each.v2_name in TYPED_LISTS])


def decode(body, element, as_large=False):
    """`as_large` reads even a small message as a large one is read, in pieces of 8 bytes."""
    body = body if isinstance(body, bytes) else body.SerializeToString()
    with (
        mock.patch.object(parsing, "SMALL_MESSAGE", -1 if as_large else parsing.SMALL_MESSAGE),
        mock.patch.object(contents, "PIECE", 8),
    ):
        return GrpcExchange(Target("m", "1", echoing(element)), parsing.parse_request(body))


def request(datatype, shape, raw=(), **lists):
    entry = {"name": "x", "datatype": datatype, "shape": shape, "contents": lists or None}
    return messages.ModelInferRequest(model_name="m", inputs=[entry], raw_input_contents=raw)


@for_all(st.data(), v2_elements, st.booleans(), st.booleans())
def test_any_tensor_comes_back_as_it_was_sent(data, element, is_typed, as_large):
    array = data.draw(arrays(element))
    sent = infer_request("m", {"x": array}, is_typed and element.v2_name in TYPED_LISTS, id="é")
    exchange = decode(sent, element, as_large)
    assert_same(exchange.tensors["x"], array)
    reply = messages.ModelInferResponse.FromString(exchange.encode([array]))
    assert (reply.id, reply.model_name, reply.model_version) == ("é", "m", "1")
    assert_same(outputs_of(reply)["x"], array)


@for_all(st.data(), typed_elements, st.booleans())
def test_a_damaged_message_means_the_same_to_both_readers_or_is_refused(data, element, is_typed):
    sent = infer_request("m", {"x": data.draw(arrays(element))}, is_typed)
    body = bytearray(sent.SerializeToString())
    at = data.draw(st.integers(0, len(body)))
    body[at : at + data.draw(st.integers(0, 2))] = data.draw(st.binary(max_size=2))
    with suppress(BadRequest):
        decode(bytes(body), element)
    try:
        large = decode(bytes(body), element, as_large=True)
    except BadRequest:
        return
    assert_same(large.tensors["x"], decode(bytes(body), element).tensors["x"])


@pytest.mark.parametrize("as_large", [False, True])
def test_numbers_may_be_unpacked_or_in_several_lists(as_large):
    entry = request("INT64", [4]).inputs[0].SerializeToString()
    for part in (b"\x18\x01\x18\x02", b"\x1a\x03\x03\xac\x02"):
        entry += field_head(5, len(part)) + part
    body = field_head(5, len(entry)) + entry
    assert decode(body, BY_NAME["int64"], as_large).tensors["x"].tolist() == [1, 2, 3, 300]


@pytest.mark.parametrize("as_large", [False, True])
@pytest.mark.parametrize(
    ("kind", "sent", "words"),
    [
        ("int8", request("INT8", [2, 6], int_contents=[0] * 11 + [128]), r"\[1\]\[5\].*got 128"),
        ("uint16", request("UINT16", [1], uint_contents=[65536]), "from 0 to 65535"),
        ("float32", request("FP32", [1], fp64_contents=[1]), "fp32_contents, not in fp64_contents"),
        ("float16", request("FP16", [1], fp32_contents=[1]), "must be sent in raw_input_contents"),
        ("float32", request("FP32", [2], fp32_contents=[1, 2, 3]), "takes 2 values, got 3"),
        ("float32", request("FP32", [2**40], fp32_contents=[1]), "values, got 1"),
        ("float32", request("FP32", [1]), "got 0; send them in contents"),
        ("float32", request("FP32", [-1], [b""]), "integers from 0 up"),
        ("float32", request("FP64", [1], [bytes(8)]), "datatype"),
        ("float32", request("FP32", [1], [bytes(3)]), "takes 4 bytes, got 3"),
        ("float32", request("FP32", [1], [bytes(4)] * 2), "one entry for each"),
        ("float32", request("FP32", [1], [bytes(4)], fp32_contents=[1]), "must not be specified"),
        ("string", request("BYTES", [2], bytes_contents=[b"a", b"\xff"]), r"\[1\].*UTF-8"),
        ("float32", messages.ModelInferRequest(), "missing input"),
    ],
)
def test_a_wrong_tensor_is_refused_with_the_reason(kind, sent, words, as_large):
    with pytest.raises(BadRequest, match=words):
        decode(sent, BY_NAME[kind], as_large)


def test_parameters_are_applied_refused_or_reported():
    def with_parameters(**parameters):
        sent = infer_request("m", {"x": np.float32([1])}, parameters=parameters)
        sent.inputs[0].parameters["a"].bool_param = True
        sent.outputs.add(name="x", parameters={"b": {}})
        return decode(sent, BY_NAME["float32"])

    exchange = with_parameters(timeout={"int64_param": 5000}, priority={"uint64_param": 2}, c={})
    assert (exchange.timeout, exchange.priority) == (0.005, 2)
    assert exchange.ignored == ["inputs.x.parameters.a", "outputs.x.parameters.b", "parameters.c"]
    with pytest.raises(BadRequest, match=r"parameters\.timeout"):
        with_parameters(timeout={"string_param": "5"})


@pytest.mark.parametrize(
    "field", [b"\x2a\0", b"\x32\0", b"\x3a\0"], ids=["inputs", "outputs", "raw"]
)
def test_a_message_that_would_parse_to_many_times_its_size_is_refused(field):
    def parse():
        HOLDING.set(Holding(MemoryAccount(2**23)))
        parsing.parse_request(field * 2**17)

    with pytest.raises(TooLarge, match="--request-memory-limit"):
        contextvars.copy_context().run(parse)


@pytest.mark.parametrize("damaged", [b"\x03", b"\x32\x09\x00", b"\x32\x03\x00\x00\x00"])
def test_damaged_contents_in_a_large_message_are_the_caller_s_fault(damaged):
    entry = request("FP32", [1]).inputs[0].SerializeToString()
    entry += field_head(5, len(damaged)) + damaged
    with pytest.raises(BadRequest, match="contents are not valid protobuf"):
        decode(field_head(5, len(entry)) + entry, BY_NAME["float32"], as_large=True)
