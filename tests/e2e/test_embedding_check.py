"""An alias keeps its embedding space, unless someone overrides that."""

import json

import numpy as np

from tests.support import models, needs
from tests.support.clients import new_name, ok, refused
from tests.support.models import build, node, tensor

MINILM = "hf:Xenova/all-MiniLM-L6-v2"


def move(api, name, version, **more):
    return api.put(f"/api/models/{name}/aliases/production", json={"version": version, **more})


def test_an_int8_copy_passes_and_other_vectors_of_the_same_size_do_not(server, api):
    needs.minilm()
    name = new_name()
    server.command("add", name, "1", MINILM)
    server.command("add", name, "int8", f"{MINILM}:onnx/model_quantized.onnx")
    server.command("add", name, "cls", MINILM, "--text", '{"pooling": "cls"}')
    refused(
        move(api, name, "cls", override=["signature", "examples"]), 409, "'embeddings'", "cosine"
    )
    refused(move(api, name, "1", split={"version": "cls", "percent": 1}), 409, "'embeddings'")
    ok(move(api, name, "1", split={"version": "int8", "percent": 1}))
    # The split would now be in another space than the alias's own version.
    split = {"version": "int8", "percent": 1}
    refused(move(api, name, "cls", split=split), 409, "Version cls", "Version int8")
    replace = ("add", name, "1", MINILM + ":onnx/model_quantized.onnx", "--replace")
    assert (
        "'embeddings'" in server.command(*replace, "--text", '{"pooling": "max"}', status=1).stderr
    )
    assert ok(move(api, name, "cls", override=["embeddings"]))["version"] == "cls"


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
