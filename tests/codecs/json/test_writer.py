import json
import math

import numpy as np
import pytest
from hypothesis import strategies as st

from inference.codecs.json.writer import dumps
from inference.codecs.sessions import SessionsExchange
from tests.codecs.strategies import arrays, assert_same, echoing, elements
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
