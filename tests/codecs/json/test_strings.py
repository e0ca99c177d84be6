import json
from unittest import mock

import numpy as np
import pytest
import simdjson
from hypothesis import strategies as st

from inference.codecs.json import strings
from inference.codecs.json.values import to_array
from inference.schema.element_types import BY_NAME
from tests.codecs.strategies import assert_same, numbers
from tests.support.properties import for_all

texts = st.text('až[]," ', max_size=3) | st.text(max_size=3)


def read_packed(value):
    with mock.patch.object(strings, "WORTH_PACKING", 1):
        return strings.read_packed(simdjson.Parser().parse(json.dumps(value)))


@st.composite
def nearly_rectangular(draw):
    holder = [np.full(draw(st.lists(st.integers(1, 3), min_size=1, max_size=3)), "ž").tolist()]
    others = texts | st.sampled_from([1, None, {}, {"a": "b"}, [], ["a"], [["a"]], ["a", 1]])
    for _ in range(draw(st.integers(0, 3))):
        parent = holder[0]
        while draw(numbers) and (inner := [each for each in parent if type(each) is list]):
            parent = draw(st.sampled_from(inner))
        at = draw(st.integers(0, len(parent)))
        parent[at : at + draw(st.integers(0, 1))] = json.loads(
            json.dumps(draw(st.lists(others, max_size=1)))
        )
    return holder[0]


@for_all(nearly_rectangular())
def test_what_is_packed_is_what_the_plain_decoder_gives(value):
    if (packed := read_packed(value)) is not None:
        assert_same(np.asarray(packed), to_array(value, BY_NAME["string"], "x"))


@pytest.mark.parametrize("value", [["", "ž😀"], [["],[", ","], ["a", ""]], [[["a"], ["b"]]] * 3])
def test_regular_arrays_are_packed(value):
    assert np.asarray(read_packed(value)).tolist() == value


@pytest.mark.parametrize(
    "value",
    [
        [["a", "b"], ["c"], ["d", "e", "f"]],
        [["a"], ["b", 1]],
        [["a"], [["b"]]],
        [["a", "b"], {"c": "d"}],
        ["a", "b\0c"],
        ["a", 'b"'],
        ["a", "b" * 300],
    ],
)
def test_anything_else_is_left_to_the_plain_decoder(value):
    assert read_packed(value) is None
