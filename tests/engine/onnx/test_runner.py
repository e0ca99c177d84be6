import numpy as np
import pytest

from inference.engine.onnx.runner import Runner
from inference.engine.onnx.runtime import open_session
from inference.errors import BadRequest, blaming
from inference.schema.options import Options
from inference.schema.signature import Signature
from tests.support.models import INT64, build, node, tensor


def test_the_runtime_s_own_words_are_not_stored():
    lookup = build(
        [node("Gather", "table x", "y")],
        [tensor("x", [1], INT64)],
        [tensor("y")],
        table=np.float32([5]),
    )
    runner = Runner(open_session(lookup, Options(), None, 1), Signature({}, {}))
    with pytest.raises(BadRequest, match="4711") as error, blaming("row 0"):
        runner.run({"x": np.array([4711])}, ["y"])
    stored = "row 0: the model rejected these inputs. Shapes received: 'x' [1]"
    assert error.value.without_values == stored
