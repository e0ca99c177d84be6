import json

import numpy as np
import pytest

from tests.support import models
from tests.support.clients import ok, refused
from tests.support.models import (
    build,
    node,
    tensor,
    zipped,
)

DOUBLER = models.times(2)


def test_the_upload_limit_holds_after_unpacking(start):
    api = start("--model-upload-limit", "1MiB").api
    refused(api.upload("m", bytes(2**21)), 413, "1 MiB", "--model-upload-limit")
    refused(api.upload("m", iter([bytes(2**21)])), 413, "1 MiB")
    refused(api.upload("m", zipped({"model.onnx": bytes(2**27)})), 413, "1 MiB")
    ok(api.upload("m", iter([DOUBLER[:9], DOUBLER[9:]])), 201)


@pytest.mark.long
def test_a_model_over_the_memory_budget_is_refused_with_both_sizes(start):
    refused(
        start("--memory-budget", "1MiB").api.upload("m", models.dense(1000)[0]),
        400,
        "needs",
        "1 MiB",
    )


def test_a_large_body_works_and_a_larger_one_is_refused(api):
    mean = build(
        [node("ReduceMean", "x", "y", keepdims=0)],
        [tensor("x", [1, 3, 640, 640])],
        [tensor("y", [])],
    )
    name, image = api.serve(mean), np.random.default_rng(0).random((1, 3, 640, 640))
    body = json.dumps({"x": image.tolist()}).encode()
    assert len(body) > 24_000_000
    assert ok(api.run(name, body))["y"] == pytest.approx(image.mean(), 1e-4)
    padded = body + b" " * 10_000_000
    refused(api.run(name, padded), 413, "32 MiB", "--request-payload-limit")
    refused(api.post(f"/api/sessions/{name}/1", content=iter([padded])), 413, "32 MiB")
    ok(api.post(f"/api/sessions/{name}/1", content=iter([body[:100], body[100:]])))
