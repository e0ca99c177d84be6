"""Real models answer as transformers' pipelines were recorded to."""

import base64
import json

import numpy as np
import pytest

from tests.support import image_samples
from tests.support.clients import ok

RECORDED = dict(np.load(image_samples.REFERENCE))


def answers(api, name, **parameters):
    inputs = [base64.b64encode(each).decode() for each in image_samples.photos()]
    return ok(api.post(f"/models/{name}:1", json={"inputs": inputs, "parameters": parameters}))


def assert_agree(found, recorded):
    for ours, theirs in zip(found, json.loads(recorded.item()), strict=True):
        assert [each["label"] for each in ours] == [each["label"] for each in theirs]
        for one, other in zip(ours, theirs, strict=True):
            assert one["score"] == pytest.approx(other["score"], abs=1e-4)
            assert one.get("box", {}) == pytest.approx(other.get("box", {}), abs=1)


def test_classes(api, real_model):
    assert_agree(answers(api, real_model("resnet50")), RECORDED["resnet50"])


def test_objects(api, real_model):
    found = answers(api, real_model("detr"), threshold=image_samples.THRESHOLD)
    assert_agree(found, RECORDED["detr"])


def test_embeddings(api, real_model):
    np.testing.assert_allclose(answers(api, real_model("dinov2")), RECORDED["dinov2"], atol=1e-4)
