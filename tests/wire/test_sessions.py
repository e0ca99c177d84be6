import json
import math

import numpy as np
import pytest

from inference.codecs.json.writer import dumps
from inference.codecs.sessions import SessionsExchange
from inference.errors import BadRequest
from inference.schema.element_types import BY_NAME
from inference.schema.signature import Port, Signature


def signature(element="float32", shape=None, **others):
    ports = {"x": (element, shape), **others}
    return Signature(
        {name: Port(name, BY_NAME[kind], axes) for name, (kind, axes) in ports.items()}, {}
    )


def decode(text, element="float32", shape=None):
    return SessionsExchange(signature(element, shape), f'{{"x": {text}}}'.encode()).tensors["x"]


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


@pytest.mark.parametrize(
    ("shape", "text", "expected"),
    [
        (("N", 1), "[1, 2, 3]", (3, 1)),
        (("N", 2), "[1, 2, 3, 4]", (2, 2)),
        ((2, 2), "[1, 2, 3, 4]", (2, 2)),
        (("N", "S"), "[1]", (1, 1)),
        ((), "[1]", ()),
        ((), "1", ()),
        (("N", 4), "[]", (0, 4)),
        (("N", "S"), "[[], []]", (2, 0)),
        (("N", "S", 3), "[[]]", (1, 0, 3)),
    ],
)
def test_the_shape_comes_from_the_request(shape, text, expected):
    assert decode(text, shape=shape).shape == expected


@pytest.mark.parametrize(
    ("shape", "text", "message"),
    [
        (("N", "S"), "[1, 2, 3, 4]", "exactly one way"),
        (("N", 2), "[1, 2, 3]", "exactly one way"),
        (("N", 2), "[[1, 2, 3]]", "axis 1: expected size 2, got 3"),
        (("N",), "[[1]]", "rank 1"),
        (("N", 2), "1", "a single value"),
        ((), "[1, 2]", "rank 0"),
    ],
)
def test_a_shape_that_does_not_fit_is_refused(shape, text, message):
    with pytest.raises(BadRequest, match=message):
        decode(text, shape=shape)


@pytest.mark.parametrize(
    "body",
    [
        b'\xef\xbb\xbf{\r\n"x": [1, 2]\r\n}\r\n',
        b'{"note": "[", "x": [1, 2], "other": [[1], 2], "note": 1}',
        b'{"x\\u0000": [9], "x": [1, 2]}',
        json.dumps('{"x": [1, 2]}').encode(),
    ],
)
def test_a_body_as_clients_send_it_gives_the_same_tensor(body):
    assert SessionsExchange(signature(), body).tensors["x"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('{"x": [1]}'.encode("utf-16"), "save it as UTF-8"),
        ('{"x": [1]}'.encode("utf-16-le"), "save it as UTF-8"),
        ('{"x": [1], "é": 1}'.encode("cp1252"), "save it as UTF-8"),
        (b'{"x": [1], "x": [2]}', "'x' is given more than once"),
        (b'{"x": [1],}', "not valid JSON.*line 1"),
        (b"", "empty"),
        (b"[1]", "must be a JSON object"),
    ],
)
def test_a_broken_body_is_refused_with_the_cause(body, message):
    with pytest.raises(BadRequest, match=message):
        SessionsExchange(signature(), body)


def test_every_missing_input_is_listed_with_its_near_match():
    wanted = signature(account_age=("float32", ("N",)), plan=("string", ("N",)))
    with pytest.raises(BadRequest, match=r"'account_age' \(.*has 'account age'\), 'plan'"):
        SessionsExchange(wanted, b'{"x": [1], "account age": [1]}')


def test_inputs_must_agree_on_a_named_axis():
    wanted = signature("int64", ("N", "S"), mask=("int64", ("N", "S")))
    with pytest.raises(BadRequest, match=r"'mask', axis 1 \('S'\): expected size 4 .* got 1"):
        SessionsExchange(wanted, b'{"x": [[1, 2, 3, 4]], "mask": [[1]]}')


def test_an_array_longer_than_simdjson_counts_is_read_whole():
    count = 2**24 + 1
    assert decode(f"[[{'1,' * (count - 1)}2]]", "uint8").shape == (1, count)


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
