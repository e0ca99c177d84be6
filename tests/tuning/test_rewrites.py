"""What every rewrite must do, on an old opset and with external weights."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

from inference.errors import LoadFailed
from inference.system.folders import stamps
from inference.tuning import rewrites
from tests.support import models

QUANTISERS = [rewrites.quantise_dynamic, rewrites.quantise_weights, rewrites.quantise_static]
RANDOM = np.random.default_rng(0)
WEIGHTS, *ROWS = (RANDOM.standard_normal((rows, 128), np.float32) for rows in (128, 64, 4))


def product(opset, weights="w"):
    ports = ([models.tensor(name, ["N", 128])] for name in "xy")
    nodes = [models.node("MatMul", f"x {weights}", "y")]
    return onnx.load_from_string(models.build(nodes, *ports, opset=opset, w=WEIGHTS))


def rewritten(rewrite, source, folder, external=False, rows=ROWS[0]):
    for name in ("calibration", "scratch", "target"):
        (folder / name).mkdir(parents=True)
    job = rewrites.Rewrite(source, folder / "target/model.onnx", folder / "calibration", external)
    ranges = rewrites.find_ranges(job, [{"x": rows}])
    rewrite(replace(job, scratch=folder / "scratch", ranges=ranges))
    return job.target


def answer(path):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return session.run(None, {"x": ROWS[1]})[0]


@pytest.mark.parametrize(("opset", "external"), [(11, False), (11, True), (21, True)])
@pytest.mark.parametrize("rewrite", QUANTISERS)
def test_a_rewrite_loads_is_close_repeats_and_leaves_the_store_alone(
    tmp_path, rewrite, opset, external
):
    (store := tmp_path / "store").mkdir()
    onnx.save(product(opset), store / "m.onnx", save_as_external_data=True, location="weights")
    before = stamps(store), store.stat().st_mtime_ns
    first, second = (
        answer(rewritten(rewrite, store / "m.onnx", tmp_path / name, external)) for name in "ab"
    )
    assert (stamps(store), store.stat().st_mtime_ns) == before
    np.testing.assert_array_equal(first, second)
    assert 1e-3 < abs(first - ROWS[1] @ WEIGHTS).max() < 2


@pytest.mark.parametrize("rewrite", QUANTISERS)
def test_a_model_with_no_weights_to_quantise_is_not_passed_off_as_quantised(tmp_path, rewrite):
    onnx.save(product(21, weights="x"), tmp_path / "m.onnx")
    with pytest.raises(LoadFailed, match="no float weights"):
        rewritten(rewrite, tmp_path / "m.onnx", tmp_path, rows=WEIGHTS)


@pytest.mark.parametrize("rewrite", QUANTISERS)
def test_a_rewrite_keeps_the_names_of_the_columns(tmp_path, rewrite):
    model = product(11)
    names = model.metadata_props.add(key="feature_names", value="a,b")
    onnx.save(model, tmp_path / "m.onnx")
    assert names in onnx.load(rewritten(rewrite, tmp_path / "m.onnx", tmp_path)).metadata_props
