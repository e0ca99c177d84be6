"""A JSON value becomes exactly that element of a tensor, or is refused."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import strategies as st

from inference.codecs.json.values import to_array
from inference.errors import BadRequest
from inference.schema.element_types import BY_NAME
from tests.codecs.decoding import decode
from tests.support.properties import for_all


@pytest.mark.parametrize(
    ("element", "text", "expected"),
    [
        ("float32", "[1, 2.5, true]", [1, 2.5, 1]),
        (
            "float32",
            '[null, NaN, "NaN", Infinity, "-Infinity"]',
            [math.nan] * 3 + [math.inf, -math.inf],
        ),
        ("float32", "[3.4028235e38, 1e-60]", [float(np.finfo(np.float32).max), 0]),
        ("float64", "[100000000000000000000000]", [1e23]),
        ("float16", "[0.5, 65504, 65519]", [0.5, 65504, 65504]),
        ("bfloat16", f"[1.5, -2, {1 + 2**-8 + 2**-30}, {1 + 2**-8}]", [1.5, -2, 1 + 2**-7, 1]),
        ("float8e4m3fn", "[448, null]", [448, math.nan]),
        ("float8e5m2", "[Infinity]", [math.inf]),
        ("float4e2m1", "[-6, 0.4]", [-6, 0.5]),
        (
            "int64",
            "[2.0, true, -9223372036854775808, 9007199254740993]",
            [2, 1, -(2**63), 2**53 + 1],
        ),
        ("uint64", "[18446744073709551615]", [2**64 - 1]),
        ("int4", "[-8, 7]", [-8, 7]),
        ("uint2", "[0, 3.0]", [0, 3]),
        ("boolean", "[true, 0, 1]", [True, False, True]),
        ("string", '["a\\u0000b", "[", "NaN"]', ["a\0b", "[", "NaN"]),
    ],
)
def test_values_are_read_exactly(element, text, expected):
    array = decode(text, element)
    assert array.dtype == BY_NAME[element].dtype
    np.testing.assert_equal(array.tolist(), expected)


@pytest.mark.parametrize(
    ("element", "text", "message"),
    [
        (
            "int32",
            "[[1, 2], [3, 1.9]]",
            r"input 'x', at \[1\]\[1\]: expected an integer .* got 1.9",
        ),
        ("uint8", "[1, 300]", r"at \[1\]: expected an integer from 0 to 255 \(uint8\), got 300"),
        ("uint64", "[-1]", "got -1"),
        ("int64", "[9223372036854775808]", "got 9223372036854775808"),
        ("int64", "[9007199254740993.0]", "no point or exponent"),
        ("int64", "[1, null]", r"at \[1\].*got null"),
        ("int64", "[NaN]", "got nan"),
        ("int4", "[8]", "from -8 to 7"),
        ("boolean", "[2]", "true or false"),
        ("float32", "[1, 1e39]", r"at \[1\]: expected a number that float32 can hold"),
        ("float64", "[1e999]", "beyond 1.8e308"),
        ("float16", "[65520]", "float16 can hold"),
        ("bfloat16", "[3.4e38]", "bfloat16 can hold"),
        ("float8e4m3fn", "[500]", "can hold"),
        ("float8e4m3fn", "[Infinity]", "can hold"),
        ("float8e8m0", "[-1]", "can hold"),
        ("float4e2m1", "[NaN]", "can hold"),
        ("float4e2m1", "[100]", "can hold"),
        ("float32", '["3"]', "got the string '3'"),
        ("float32", "[{}]", "got an object"),
        ("string", "[3]", "expected a string, got 3"),
        ("string", '["a", null]', r"at \[1\]: expected a string, got null"),
        ("string", "[NaN]", "expected a string"),
        ("string", '["\\ud800"]', "surrogate"),
        ("float32", "[[1, 2], [3]]", "ragged"),
        ("float32", "[[1], [2, 3], []]", "ragged"),
        ("float32", "[[1, [2]], [3, 4]]", r"at \[0\]\[1\].*got an array"),
        ("float32", "[[[1], 2]]", "ragged"),
        ("float32", "[" * 33 + "]" * 33, "at most 32 deep"),
        ("float32", "[" * 100_000, "nested too deeply"),
        ("int64", f"[{'9' * 5000}]", "thousands of digits"),
    ],
    ids=lambda value: value[:30],
)
def test_a_value_that_would_change_is_refused(element, text, message):
    with pytest.raises(BadRequest, match=message):
        decode(text, element)


def test_an_array_longer_than_simdjson_counts_is_read_whole():
    count = 2**24 + 1
    assert decode(f"[[{'1,' * (count - 1)}2]]", "uint8").shape == (1, count)


@pytest.mark.parametrize(
    "name", ["bfloat16", "float16", "float8e4m3fn", "float8e5m2fnuz", "float4e2m1", "float8e8m0"]
)
@for_all(st.data())
def test_floats_round_to_the_nearest(name, data):
    element = BY_NAME[name]
    cells = np.arange(2**element.bits).astype(f"u{element.dtype.itemsize}")
    with np.errstate(invalid="ignore"):
        every = np.unique(cells.view(element.dtype).astype(np.float64))
    every = every[np.isfinite(every)]
    at = data.draw(st.integers(0, len(every) - 2))
    low, high = every[at : at + 2].tolist()
    value = (low + high) / 2 + (high - low) * data.draw(st.sampled_from([-0.3, -1e-9, 1e-9, 0.3]))
    nearest = min(low, high, key=lambda each: abs(Fraction(each) - Fraction(value)))
    assert float(to_array(value, element, "x")) == nearest
