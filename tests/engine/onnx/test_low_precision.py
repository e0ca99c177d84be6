import numpy as np
import pytest
from onnx import numpy_helper

from inference.engine.onnx.low_precision import pack, unpack
from inference.schema.element_types import ELEMENT_TYPES


@pytest.mark.parametrize(
    "element", [each for each in ELEMENT_TYPES if each.is_low_precision], ids=lambda each: each.name
)
def test_narrow_values_are_packed_as_onnx_packs_them(element):
    array = (
        np.array([1, 0.5, 1, -1, 2, -2, 1])
        .clip(element.lowest, element.highest)
        .astype(element.dtype)
    )
    raw = numpy_helper.from_array(array).raw_data
    assert pack(array).tobytes() == raw
    assert unpack(raw, element, [7]).tolist() == array.tolist()
