"""A request's tensors must fit the model's inputs, each alone and all together."""

import pytest

from inference.codecs.sessions import SessionsExchange
from inference.errors import BadRequest
from tests.codecs.decoding import decode, signature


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


def test_every_missing_input_is_listed_with_its_near_match():
    wanted = signature(account_age=("float32", ("N",)), plan=("string", ("N",)))
    with pytest.raises(BadRequest, match=r"'account_age' \(.*has 'account age'\), 'plan'"):
        SessionsExchange(wanted, b'{"x": [1], "account age": [1]}')


def test_inputs_must_agree_on_a_named_axis():
    wanted = signature("int64", ("N", "S"), mask=("int64", ("N", "S")))
    with pytest.raises(BadRequest, match=r"'mask', axis 1 \('S'\): expected size 4 .* got 1"):
        SessionsExchange(wanted, b'{"x": [[1, 2, 3, 4]], "mask": [[1]]}')
