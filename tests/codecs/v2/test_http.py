import json
from contextlib import suppress

from hypothesis import strategies as st

from inference.codecs.exchange import Target
from inference.codecs.v2.http import V2Exchange
from inference.errors import BadRequest
from inference.schema.element_types import ELEMENT_TYPES
from tests.codecs.strategies import arrays, assert_same, echoing, leaves, numbers
from tests.support.properties import for_all

v2_elements = st.sampled_from([each for each in ELEMENT_TYPES if each.v2_name])


json_values = st.recursive(
    leaves | st.text(max_size=3), lambda inner: st.lists(inner, max_size=3), max_leaves=5
)


@for_all(st.data(), v2_elements, st.booleans())
def test_a_v2_reply_reads_back_as_a_request(data, element, binary):
    array, target = data.draw(arrays(element)), Target("m", "1", echoing(element))
    empty = {"name": "x", "datatype": element.v2_name, "shape": [0], "data": []}
    asking = json.dumps({"inputs": [empty], "parameters": {"binary_data_output": binary}})
    exchange = V2Exchange(target, asking.encode(), b"")
    reply = exchange.encode([array])
    end = exchange.header_length or len(reply)
    header = reply[:end].replace(b'"outputs"', b'"inputs"', 1)
    assert_same(V2Exchange(target, header, reply[end:]).tensors["x"], array)


@for_all(v2_elements, st.data(), st.binary(max_size=16))
def test_a_v2_request_is_decoded_or_refused_and_never_crashes(element, data, tail):
    def maybe(valid):
        return st.one_of(*[st.just(valid)] * 3, json_values)

    parameters = st.dictionaries(
        st.sampled_from(["binary_data_size", "binary_data", "classification", "timeout"]),
        numbers | json_values,
    )
    entry = st.fixed_dictionaries(
        {
            "name": maybe("x"),
            "datatype": maybe(element.v2_name),
            "shape": st.lists(numbers | leaves, max_size=3),
        },
        optional={"data": json_values, "parameters": parameters | json_values},
    )
    entries = st.lists(entry, max_size=2)
    request = data.draw(
        st.fixed_dictionaries(
            {"inputs": entries},
            optional={"outputs": entries, "id": json_values, "parameters": parameters},
        )
    )
    target = Target("m", "1", echoing(element))
    with suppress(BadRequest):
        exchange = V2Exchange(target, json.dumps(request).encode(), tail)
        assert list(exchange.tensors["x"].shape) == request["inputs"][0]["shape"]
