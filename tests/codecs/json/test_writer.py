import json
import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import strategies as st

from inference.codecs.json import writer
from inference.codecs.json.writer import dumps
from inference.codecs.sessions import SessionsExchange
from inference.system.memory import HOLDING, Holding, MemoryAccount
from tests.codecs.strategies import arrays, assert_same, echoing, elements, leaves, numbers
from tests.support.properties import for_all


@pytest.mark.parametrize("at", [0, 500, 999])
def test_one_nan_in_a_long_reply_is_spelt_out(at):
    values = np.zeros(1000, np.float32)
    values[at] = np.nan
    assert json.loads(dumps({"y": values}))["y"][at] == "NaN"


def test_outputs_that_orjson_cannot_write_are_strict_json():
    outputs = {
        "scalar": np.array(0.1, np.float32),
        "null": np.array([[np.nan, 0.1], [np.inf, -np.inf]], np.float32).T,
        "maps": [{1: math.nan, 2: 0.5}],
        "absent": None,
        "text": np.array(["null"], object),
    }
    assert json.loads(dumps(outputs)) == {
        "scalar": 0.1,
        "null": [["NaN", "Infinity"], [0.1, "-Infinity"]],
        "maps": [{"1": "NaN", "2": 0.5}],
        "absent": None,
        "text": ["null"],
    }


@for_all(st.data(), elements)
def test_what_is_written_as_json_reads_back_the_same(data, element):
    array = data.draw(arrays(element))
    text = dumps({"x": array})
    json.loads(text, parse_constant=pytest.fail)
    assert_same(SessionsExchange(echoing(element, array.shape), text).tensors["x"], array)


def in_pieces(value, piece):
    """Returns the text, and how many values each call of orjson has taken."""
    counts, dump_whole = [], writer._dump_whole

    def counting(part):
        counts.append(writer._count_values(part))
        return dump_whole(part)

    token = HOLDING.set(Holding(MemoryAccount(2**30)))
    try:
        with mock.patch.multiple(writer, PIECE=piece, WORTH_CUTTING=piece, _dump_whole=counting):
            return dumps(value), counts
    finally:
        HOLDING.reset(token)


replies = st.recursive(
    elements.flatmap(arrays) | leaves.filter(lambda leaf: type(leaf) is not int),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text() | numbers, inner),
    max_leaves=8,
)


@for_all(replies, st.integers(1, 8))
def test_a_reply_that_is_written_in_pieces_is_the_same_text(reply, piece):
    assert in_pieces(reply, piece)[0] == dumps(reply)


@pytest.mark.parametrize(
    "reply",
    [
        {"y": np.ones((2, 30, 40), np.float32).T},
        {"outputs": [{"data": np.ones(1)}, {"data": np.ones(2400)}]},
        {"maps": [{0: 0.5, 1: 0.5}] * 1200},
        {"maps": [dict.fromkeys(range(1200), 0.5)] * 2},
    ],
)
def test_no_piece_of_a_large_reply_is_large(reply):
    text, counts = in_pieces(reply, 100)
    assert text == dumps(reply)
    assert max(counts) <= 100
    assert len(counts) < 100
