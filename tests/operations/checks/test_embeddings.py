"""An alias keeps its embedding space, unless someone overrides that."""

import json

import numpy as np

from tests.support import models
from tests.support.clients import ok, refused
from tests.support.models import build, node, tensor
from tests.support.registry import move


def image_embedder(seed, noise=0):
    weights = np.random.default_rng(seed).standard_normal((192, 16), np.float32) + np.float32(noise)
    model = build(
        [node("Flatten", "pixels", "flat"), node("MatMul", "flat w", "image_embeds")],
        [tensor("pixels", ["N", 3, 8, 8])],
        [tensor("image_embeds", ["N", 16])],
        w=weights,
    )
    config = {"image_processor_type": "ViTImageProcessor", "size": 8}
    return models.zipped({"model.onnx": model, "preprocessor_config.json": json.dumps(config)})


def test_an_image_embedder_is_checked_too(api):
    name = api.serve(image_embedder(0))
    ok(api.upload(name, image_embedder(1), "2"), 201)
    ok(api.upload(name, image_embedder(0, noise=0.01), "3"), 201)
    refused(move(api, name, "2"), 409, "'embeddings'", "images")
    ok(move(api, name, "3"))
