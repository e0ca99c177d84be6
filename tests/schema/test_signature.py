import numpy as np
import pytest

from inference.errors import BadRequest
from inference.schema import option_effects
from inference.schema.signature import Signature
from tests.schema.signatures import overriding, signature


def test_a_signature_from_an_earlier_release_still_reads():
    stored = {side: signature().to_json()[side] for side in ("inputs", "outputs")}
    earlier = Signature.from_json(stored)
    assert earlier.inputs == signature().inputs
    option_effects.check_axis_overrides(overriding("batch"), earlier)


@pytest.mark.parametrize("shape", [(4, 3), (4,), (4, 2, 1)])
def test_an_output_must_fit_the_stated_shape(shape):
    narrowed = signature().with_fixed_axes({"output_shape": {"y": [-1, 2]}})
    narrowed = Signature.from_json(narrowed.to_json())
    narrowed.check_outputs(["y"], [np.zeros((4, 2))])
    with pytest.raises(BadRequest, match="output 'y': expected the session's output_shape"):
        narrowed.check_outputs(["y"], [np.zeros(shape)])
