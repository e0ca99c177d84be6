from dataclasses import replace

import numpy as np
import pytest

from inference.errors import LoadFailed
from tests.support import models
from tests.support.models import build, node, tensor


def test_a_model_that_crashes_the_runtime_is_refused(checker, make_spec):
    constants = {"low": np.int32([-(2**31)]), "minus": np.int32([-1])}
    crashing = build([node("Div", "low minus", "y")], [], [tensor("y", [1], 6)], **constants)
    with pytest.raises(LoadFailed, match="crashed ONNX Runtime"):
        checker.run(make_spec(crashing))


@pytest.mark.parametrize(
    ("limit", "message"),
    [({"seconds": 1e-9}, "--load-timeout"), ({"memory": 2**20}, "more than 1 MiB")],
)
def test_a_load_check_is_ended_at_its_limits(checker, make_spec, limit, message):
    with pytest.raises(LoadFailed, match=message):
        replace(checker, **limit).run(make_spec(models.times(2)))
