import numpy as np
import pytest

from tests.support import models
from tests.support.clients import ok
from tests.support.v2 import ENTRY


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (
            b'input # x\n [{name: "x"}] output [{name: "negative" label_filename: "labels.txt"}]',
            ["6.000000:3"],
        ),
        (b"max_batch_size: 4", [["2.000000:1:b"], ["6.000000:1:b"]]),
    ],
)
def test_classification_follows_the_config(api, config, expected):
    name = api.serve(
        models.zipped(
            {"model.onnx": models.two_outputs(), "config.pbtxt": config, "labels.txt": b"a \nb \n"}
        )
    )
    request = {"inputs": [{**ENTRY, "shape": [2, 2], "data": [0, 1, 2, 3]}]}
    request["outputs"] = [{"name": "double", "parameters": {"classification": 1}}]
    (output,) = ok(api.post(f"/v2/models/{name}/infer", json=request))["outputs"]
    assert np.reshape(output["data"], output["shape"]).tolist() == expected
