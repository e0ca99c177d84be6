import pytest

from inference.codecs.sessions import SessionsExchange
from inference.errors import BadRequest
from inference.schema.element_types import BY_NAME
from inference.schema.signature import Port, Signature

TENSOR = Port("x", BY_NAME["int8"], None)
MAP = Port("x", BY_NAME["float32"], None, "map", BY_NAME["string"])


@pytest.mark.parametrize(
    ("port", "text"),
    [
        (TENSOR, "[4711]"),
        (TENSOR, '["4711, got the shape"]'),
        (TENSOR, "[[1], 4711]"),
        (MAP, "4711"),
        (MAP, '{"4711": "a"}'),
        (MAP, '{"4711": 1, "4711": 2}'),
    ],
)
def test_an_error_is_stored_without_the_value_that_caused_it(port, text):
    with pytest.raises(BadRequest, match="4711") as error:
        SessionsExchange(Signature({"x": port}, {}), f'{{"x": {text}}}'.encode())
    assert "4711" not in error.value.without_values
    assert "input 'x'" in error.value.without_values
