import numpy as np
import pytest

from inference.codecs.sessions import SessionsExchange
from inference.engine.onnx.runner import Runner
from inference.engine.onnx.runtime import open_session
from inference.errors import BadRequest, blaming
from inference.schema.element_types import BY_NAME
from inference.schema.signature import Port, Signature
from tests.support.models import INT64, build, node, tensor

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


def test_the_runtime_s_own_words_are_not_stored():
    lookup = build(
        [node("Gather", "table x", "y")],
        [tensor("x", [1], INT64)],
        [tensor("y")],
        table=np.float32([5]),
    )
    runner = Runner(open_session(lookup, {}, None, 1), Signature({}, {}))
    with pytest.raises(BadRequest, match="4711") as error, blaming("row 0"):
        runner.run({"x": np.array([4711])}, ["y"])
    stored = "row 0: the model rejected these inputs. Shapes received: 'x' [1]"
    assert error.value.without_values == stored
