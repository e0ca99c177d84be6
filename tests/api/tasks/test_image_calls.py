"""Classes and embeddings of images, in the forms of Hugging Face and OpenAI."""

import base64
import json

import numpy as np
import pytest

from tests.support import models
from tests.support.clients import ok, refused
from tests.support.images import BLUE, GREEN, PLAIN, RED, serve, state
from tests.support.models import build, node, tensor


def encoded(image):
    return base64.b64encode(image).decode()


def call(api, name, inputs, **parameters):
    return api.post(f"/models/{name}:1", json={"inputs": inputs, "parameters": parameters})


def backbone(has_pooler=False):
    """Its tokens are twice the image's mean colour and then zeros, and its pooler negates that."""
    nodes = [
        node("ReduceMean", "pixels sides", "colour", keepdims=0),
        node("Unsqueeze", "colour one", "token"),
        node("Mul", "token factors", "last_hidden_state"),
        node("Neg", "colour", "pooler_output"),
    ]
    outputs = [tensor("last_hidden_state", ["N", 2, 3])]
    outputs += [tensor("pooler_output", ["N", 3])] if has_pooler else []
    constants = {"sides": [2, 3], "one": [1], "factors": np.float32([[2], [0]])}
    return build(nodes, [tensor("pixels", ["N", 3, 8, 8])], outputs, **constants)


def config(model_type, architecture):
    return json.dumps({"model_type": model_type, "architectures": [architecture]})


@pytest.fixture(scope="module")
def colours(api):
    return serve(api, models.mean_colour(), labels_txt="red\ngreen\nblue")


@pytest.fixture(scope="module")
def embedder(api):
    return serve(api, backbone(), config_json=config("dinov2", "Dinov2Model"))


def test_an_image_gets_its_classes_however_it_is_sent(api, colours):
    address, expected = f"/models/{colours}:1", np.array([np.e, 1, 1]) / (np.e + 2)
    found = ok(api.post(address, content=BLUE))
    assert [each["label"] for each in found] == ["blue", "red", "green"]
    assert [each["score"] for each in found] == pytest.approx(expected)
    assert ok(api.post(address, files={"image": BLUE})) == found
    assert ok(api.post(address, content=base64.encodebytes(BLUE))) == found
    assert ok(call(api, colours, encoded(BLUE))) == found
    assert ok(call(api, colours, [f"data:image/png;base64,{encoded(BLUE)}"] * 2)) == [found] * 2
    raw = call(api, colours, encoded(GREEN), top_k=1, function_to_apply="none")
    assert ok(raw) == [{"label": "green", "score": 1}]


def test_an_address_is_refused_on_each_route(api, colours, embedder):
    address = "https://example.invalid/photo.jpg"
    refused(call(api, colours, address), 400, "an address", "fetches nothing")
    refused(api.post(f"/models/{colours}:1", content=address), 400, "an address")
    reply = api.post("/v1/embeddings", json={"model": f"{embedder}:1", "input": [address]})
    refused(reply, 400, "input[0]", "an address")


@pytest.mark.parametrize(
    ("has_pooler", "model_type", "architecture", "red"),
    [
        (False, "dinov2", "Dinov2Model", 2),
        (False, "swin", "SwinModel", 1),
        (True, "vit", "ViTModel", -1),
        (True, "vit", "ViTForImageClassification", 2),
        (True, "clip_vision_model", "CLIPVisionModel", -1),
    ],
)
def test_an_embedding_is_pooled_as_the_files_say(api, has_pooler, model_type, architecture, red):
    name = serve(api, backbone(has_pooler), config_json=config(model_type, architecture))
    assert ok(call(api, name, encoded(RED))) == [red, 0, 0]


def test_sentence_transformers_modules_come_first_and_are_applied_or_refused(api):
    def serving(mode):
        files = models.sentence_files(mode) | {"config.json": config("dinov2", "Dinov2Model")}
        processor = {"preprocessor_config.json": json.dumps(PLAIN)}
        return api.serve(models.zipped({"model.onnx": backbone(True), **processor, **files}))

    assert ok(call(api, serving("mean"), encoded(RED))) == [1, 0, 0]
    name = serving("lasttoken")
    refused(call(api, name, encoded(RED)), 400, "'lasttoken'", "state `pooling`")
    ok(state(api, name, pooling="cls"))
    assert ok(call(api, name, encoded(RED))) == [2, 0, 0]


def test_a_pooling_that_the_files_do_not_give_must_be_stated(api):
    name = serve(api, backbone(), config_json=config("clip_vision_model", "CLIPVisionModel"))
    refused(call(api, name, encoded(RED)), 400, "state `pooling`")
    refused(state(api, name, pooling="none"), 400, "does not suit", "'last_hidden_state'")
    ok(state(api, name, pooling="max"))
    assert ok(call(api, name, [encoded(RED), encoded(BLUE)])) == [[2, 0, 0], [0, 0, 2]]
    ok(state(api, name, pooling="max", normalize=True))
    assert ok(call(api, name, encoded(RED))) == [1, 0, 0]
    assert ok(call(api, name, encoded(RED), normalize=False)) == [2, 0, 0]


def test_images_are_embedded_on_openai_s_route(api, embedder):
    body = {"model": f"{embedder}:1", "input": [encoded(GREEN), {"image": encoded(RED)}]}
    reply = ok(api.post("/v1/embeddings", json=body | {"dimensions": 2}))
    assert [each["embedding"] for each in reply["data"]] == [[0, 2], [2, 0]]
    refused(api.post("/v1/embeddings", json=body | {"dimensions": 4}), 400, "at most the model's 3")
    refused(api.post("/v1/embeddings", json=body | {"input": "a red bicycle"}), 400, "an image")


def test_classes_and_embeddings_are_not_mistaken_for_each_other(api, colours, embedder):
    refused(call(api, embedder, encoded(RED), top_k=1), 400, "not classes")
    refused(call(api, colours, encoded(RED), normalize=True), 400, "gives no embeddings")
    refused(call(api, colours, encoded(RED), normalize=True, top_k=1), 400, "others for embeddings")
    reply = api.post("/v1/embeddings", json={"model": f"{colours}:1", "input": encoded(RED)})
    refused(reply, 400, "gives no embeddings")
