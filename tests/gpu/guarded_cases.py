"""Runs every model of refused_inputs.py on the first GPU, and prints what has gone wrong."""

import json
import tempfile
from pathlib import Path

import numpy as np

from inference.engine.load_check.in_child import load_on_gpu
from inference.engine.onnx.runtime import open_session
from inference.engine.spec import ModelSpec
from inference.errors import BadRequest
from inference.schema.options import Options
from tests.support.refused_inputs import CASES


def try_case(case, folder):
    model, path = case.model(), Path(folder, "model.onnx")
    path.write_bytes(model.SerializeToString())
    (expected,) = open_session(path, Options(), None, 1).run(["y"], case.good)
    runner, _ = load_on_gpu(model, ModelSpec("case", path, Options(), 0), folder)
    try:
        return f"a bad input got {runner.run(case.bad, ['y'])}"
    except BadRequest:
        np.testing.assert_allclose(runner.run(case.good, ["y"])[0], expected, atol=1e-2)
    return ""


def main():
    results = {}
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            try:
                results[name] = try_case(case, folder)
            except Exception as error:
                results[name] = repr(error)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
