"""Many alike inputs that are read together give what each gives alone, or the same refusal."""

import json
from unittest import mock

import numpy as np
import pytest
from hypothesis import strategies as st

from benchmarks.cases import HEADER_LENGTH, make_request
from inference.codecs.exchange import Target
from inference.codecs.v2 import http
from inference.errors import BadRequest
from tests.codecs.decoding import signature
from tests.support.properties import for_all

KINDS = {"float32": "xabcd", "int64": "efgh", "string": ["i", "j:", "k"], "boolean": "lmn"}
PORTS = {name: (kind, ("N", 1)) for kind, names in KINDS.items() for name in names}
SIGNATURE = signature(*PORTS["x"], **PORTS)
ODD = [None, True, 1, 1.0, -4, 4, 8, 1.5, "a", "x", "INT64", {}, [], [1], [1, 1], [2, 1], [[1]]]
ODD += [[True, 1], [2.0, 1], [[1], [0]], [1, 0], ["a"], [None], {"binary_data_size": 4, "a": 1}]


def request(protocol, order, rows):
    tensors = {}
    for number, name in enumerate(order):
        port, values = SIGNATURE.inputs[name], np.arange(number, number + rows).reshape(rows, 1)
        values = values.astype(str) if port.element.kind == "string" else values
        tensors[name] = values.astype(port.element.dtype)
    sent = make_request(protocol, "m", "1", tensors)
    end = int(sent.headers.get(HEADER_LENGTH, len(sent.body)))
    return json.loads(sent.body[:end]), sent.body[end:]


def outcome(header, tail):
    try:
        exchange = http.V2Exchange(Target("m", "1", SIGNATURE), header.encode(), tail)
    except BadRequest as error:
        return str(error)
    tensors = exchange.tensors.items()
    return [(name, each.dtype, repr(each.tolist())) for name, each in tensors], exchange.ignored


def outcome_one_by_one(header, tail):
    with mock.patch.object(http, "read_columns", return_value=None):
        return outcome(header, tail)


@pytest.mark.parametrize("protocol", ["v2", "binary"])
def test_an_ordinary_request_is_read_together(protocol):
    document, tail = request(protocol, sorted(PORTS), 2)
    with mock.patch.object(http, "_read_shape", side_effect=AssertionError):
        together = outcome(json.dumps(document), tail)
    assert together == outcome_one_by_one(json.dumps(document), tail)
    assert [name for name, *_ in together[0]] == sorted(PORTS)


@pytest.mark.parametrize("protocol", ["v2", "binary"])
@pytest.mark.parametrize(
    "key", ["name", "datatype", "shape", "data", "parameters", "size", "other"]
)
def test_one_odd_field_changes_nothing_about_the_outcome(protocol, key):
    for at, value in ((at, value) for at in (0, 1, 6, 10) for value in ODD):
        document, tail = request(protocol, PORTS, 1)
        entry = document["inputs"][at]
        entry |= {"parameters": {"binary_data_size": value}} if key == "size" else {key: value}
        header = json.dumps(document)
        assert outcome(header, tail) == outcome_one_by_one(header, tail), entry


@for_all(st.sampled_from(["v2", "binary"]), st.permutations([*PORTS]), st.integers(0, 2), st.data())
def test_any_order_and_any_damage_give_the_same_outcome(protocol, order, rows, data):
    document, tail = request(protocol, order, rows)
    entries, places = document["inputs"], st.integers(0, len(PORTS) - 1)
    for key in data.draw(st.lists(st.sampled_from([*entries[0]]), max_size=2)):
        one, other = entries[data.draw(places)], entries[data.draw(places)]
        one[key], other[key] = other[key], one[key]
    header = json.dumps(document)
    if repeated := data.draw(st.sampled_from(["", "", '"shape"', '"binary_data_size"'])):
        header = header.replace(repeated, f"{repeated}: 1, {repeated}", 1)
    tail += data.draw(st.sampled_from([b"", b"", b"", b"\0"]))
    assert outcome(header, tail) == outcome_one_by_one(header, tail)


@pytest.mark.parametrize(
    "number", ["1.0", "1e2", "-0.0", "0.1", "1e-320", "1.00000000000000000001", "9007199254740993"]
)
@pytest.mark.parametrize("at", [0, 5, 9])
def test_a_number_means_what_its_text_says(number, at):
    document, tail = request("v2", PORTS, 1)
    document["inputs"][at]["data"] = ["?"]
    for text in (number, f"[{number}]", json.dumps(f'"data":[{number}],')):
        header = json.dumps(document).replace('"?"', text)
        assert outcome(header, tail) == outcome_one_by_one(header, tail)
