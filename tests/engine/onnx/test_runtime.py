import numpy as np
import onnx
import pytest

from inference.engine.onnx.runtime import CPU_CONFIG_ENTRIES, open_session
from inference.schema.options import Options
from tests.support.models import build, node, tensor


@pytest.mark.parametrize(
    ("entries", "is_fused"), [({}, False), (dict.fromkeys(CPU_CONFIG_ENTRIES, ""), True)]
)
def test_a_cpu_keeps_a_sum_and_its_normalisation_apart_unless_told(tmp_path, entries, is_fused):
    a, b, y = (tensor(name, ["N", "S", 4]) for name in "aby")
    nodes = [node("Add", "a b", "sum"), node("LayerNormalization", "sum ones ones", "normal")]
    model = build([*nodes, node("Neg", "normal", "y")], [a, b], [y], 20, ones=np.ones(4, "f"))
    saved = str(tmp_path / "optimised.onnx")
    options = Options().with_session_options(optimized_model_filepath=saved, config_entries=entries)
    open_session(model, options, None, 1)
    operators = {each.op_type for each in onnx.load(saved).graph.node}
    assert ("SkipLayerNormalization" in operators) == is_fused
