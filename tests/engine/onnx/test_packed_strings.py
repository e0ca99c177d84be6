import numpy as np

from inference.engine.onnx.runner import Runner
from inference.engine.onnx.runtime import open_session
from inference.schema.element_types import BY_NAME
from inference.schema.options import Options
from inference.schema.packed_strings import PackedStrings
from tests.codecs.strategies import echoing
from tests.support import models


def test_the_runtime_reads_each_cell_as_utf_8_up_to_its_nul():
    element = BY_NAME["string"]
    session = open_session(models.identity(element.onnx_code), Options(), None, 1)
    packed = PackedStrings.cut("žluťab".encode(), np.array([0, 6, 6]), np.array([6, 0, 2]))
    (output,) = Runner(session, echoing(element)).run({"x": packed}, ["y"])
    assert output.tolist() == ["žluť", "", "ab"]
