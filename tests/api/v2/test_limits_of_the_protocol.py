"""What Triton has and ortsite lacks, and what ONNX has and Triton's protocol lacks."""

import numpy as np
import pytest

from tests.support import models
from tests.support.clients import ok, refused


@pytest.mark.parametrize(
    ("route", "words"),
    [
        ("systemsharedmemory/region/a/register", "shared memory is not supported"),
        ("cudasharedmemory/region/a/register", "shared memory is not supported"),
        ("trace/setting", "trace settings are not supported"),
        ("models/a/trace/setting", "trace settings are not supported"),
        ("logging", "log settings are not supported"),
    ],
)
def test_what_is_lacking_gets_triton_s_form_of_error(api, route, words):
    refused(api.post(f"/v2/{route}", json={}), 400, words)


def test_there_is_no_shared_memory_to_list_or_to_free(api):
    assert ok(api.get("/v2/systemsharedmemory/status")) == []
    assert ok(api.post("/v2/cudasharedmemory/unregister")) == {}


def test_a_malformed_config_in_a_load_call_has_the_words_that_clients_look_for(api):
    body = {"parameters": {"config": '"parameters": {{}}'}}
    refused(api.post("/v2/repository/models/a/load", json=body), 400, "failed to load 'a'")


def test_a_zip_map_is_a_matrix_of_scores(api):
    name, rows = api.serve(models.scikit_learn_default()), [[5, 3.5, 1.4, 0.2], [7, 3, 6, 2]]
    maps = ok(api.run(name, {"X": rows}))["output_probability"]
    entry = {"name": "X", "datatype": "FP32", "shape": [2, 4], "data": rows}
    _, scores = ok(api.post(f"/v2/models/{name}/infer", json={"inputs": [entry]}))["outputs"]
    assert (scores["datatype"], scores["shape"]) == ("FP32", [2, 3])
    np.testing.assert_allclose(scores["data"], [row[key] for row in maps for key in "012"], 1e-6)
    assert ok(api.get(f"/v2/models/{name}"))["outputs"][1]["shape"] == [-1, -1]
