"""POST /models/NAME, which does whatever the version's task is, and calls for the wrong task."""

import base64
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from inference.api.tasks.hugging_face import EVERY_PARAMETER
from inference.api.urls import MODEL_VIEWS
from tests.support import heads, models
from tests.support.clients import ok, refused
from tests.support.samples import saved
from tests.support.text import embed, vectors, words

RED, BLUE = (saved(Image.new("RGB", (8, 8), colour)) for colour in ("red", "blue"))
RED_URL = "data:image/png;base64," + base64.b64encode(RED).decode()
PREPROCESSOR = {"image_processor_type": "ViTImageProcessor", "size": {"height": 8, "width": 8}}


def image_model(api, output):
    files = {"model.onnx": models.mean_colour(output), "labels.txt": b"red\ngreen\nblue"}
    if output != "logits":
        del files["labels.txt"]
    return heads.serve(api, files, preprocessor_config=PREPROCESSOR)


@pytest.fixture(scope="module")
def names(api):
    return {
        "a text embedding model": words(api, models.sentence_files()),
        "a reranker": heads.serve(api, heads.reranker()),
        "a text classifier": heads.serve(api, heads.moods()),
        "an entity tagger": heads.serve(api, heads.tagger()),
        "an image": image_model(api, "logits"),
    }


@pytest.fixture(scope="module")
def text(names):
    return f"/models/{names['a text embedding model']}"


@pytest.fixture(scope="module")
def photos(names):
    return f"/models/{names['an image']}"


def test_texts_are_embedded_as_the_version_s_files_say_and_cut(api, text):
    reply = api.post(f"{text}:production/", json={"inputs": "b d"})
    assert (ok(reply), reply.headers["X-Model-Version"]) == ([[3, 1]], "1")
    assert ok(api.post(text, json={"inputs": ["a " * 8 + "z", "c"]})) == [[1, 1], [3, 1]]
    refused(api.post(text, json={"inputs": "a " * 9, "truncate": False}), 400, "inputs[0]")
    refused(api.post(text, json={"inputs": "a " * 2**23}), 413, "16 MiB")


def test_a_parameter_may_be_nested_beside_the_inputs_or_in_the_query(api, text):
    for query, more in [
        ("", {"parameters": {"dimensions": 1}}),
        ("", {"dimensions": 1}),
        ("?dimensions=1", {}),
    ]:
        assert ok(api.post(text + query, json={"inputs": "c", **more})) == [[3]]
    twice = {"inputs": "c", "dimensions": 1, "parameters": {"dimensions": 2}}
    refused(api.post(text, json=twice), 400, "'dimensions' is given more than once")
    refused(api.post(text, json={"inputs": "c", "normalise": True}), 400, "mean 'normalize'?")
    refused(api.post(text, json={"inputs": "c", "parameters": 1}), 400, "parameters: expected")


def test_what_has_no_effect_is_reported(api, text):
    reply = api.post(f"{text}?trace=1", json={"inputs": "c", "options": {"wait_for_model": True}})
    assert reply.headers.get_list("X-Ignored") == ["options", "trace"]


def test_an_image_comes_as_bytes_a_form_or_base64(api, photos):
    def labels(found):
        return [each["label"] for each in found]

    assert labels(ok(api.post(f"{photos}?top_k=1", content=BLUE))) == ["blue"]
    assert labels(ok(api.post(photos, files={"image": RED}, data={"top_k": "1"}))) == ["red"]
    assert labels(ok(api.post(photos, json={"inputs": RED_URL, "top_k": 1}))) == ["red"]
    both = ok(api.post(f"{photos}?top_k=1", files=[("a", BLUE), ("a", RED)]))
    assert list(map(labels, both)) == [["blue"], ["red"]]
    drawing = api.post(photos, content="<svg/>", headers={"Content-Type": "image/svg+xml"})
    refused(drawing, 400, "JPEG")


def test_openai_s_route_embeds_images(api, names):
    name = image_model(api, "image_embeds")
    reply = embed(api, name, [RED_URL, base64.b64encode(BLUE).decode()], input_type="image")
    np.testing.assert_allclose(vectors(reply), [[1, -1, -1], [-1, -1, 1]], atol=1e-6)
    assert reply.headers["X-Ignored"] == "input_type"
    (packed,) = vectors(embed(api, name, RED_URL, dimensions=2, encoding_format="base64"))
    np.testing.assert_allclose(np.frombuffer(base64.b64decode(packed), np.float32), [1, -1])
    refused(embed(api, name, RED_URL, prompt_name="query"), 400, "prompt_name")
    refused(embed(api, name, "A sentence."), 400, "expected an image", "takes images")
    listed = {each["id"] for each in ok(api.get("/v1/models"))["data"]}
    assert (name in listed, names["an image"] in listed) == (True, False)
    assert ok(api.get(f"/v1/models/{name}"))["id"] == name
    assert ok(api.get(f"/v1/models/{names['an image']}"))["ready"]


def test_a_version_with_no_task_says_why_and_where_tensors_go(api):
    name = api.serve(models.times(2))
    reply = api.post(f"/models/{name}:1", json={"inputs": "a"})
    refused(reply, 400, "neither text nor images", f"tensors at /api/sessions/{name}/1")
    refused(api.post(f"/models/{name}:2", json={"inputs": "a"}), 404, "no served version '2'")
    refused(api.post(f"/models/{words(api)}", json={"inputs": "a"}), 400, "'pooling'")


RANKING = {"query": "a", "texts": ["b"]}
V2_TEXT = {"inputs": [{"name": "text", "datatype": "BYTES", "shape": [1], "data": ["a"]}]}
# Each call, and the kinds of model that it suits.
CALLS = [
    ("/v1/embeddings", {"model": "NAME", "input": "a"}, ["a text embedding model"]),
    ("/v1/embeddings", {"model": "NAME", "input": RED_URL}, []),
    ("/v1/rerank", {"model": "NAME", "query": "a", "documents": ["b"]}, ["a reranker"]),
    ("/models/NAME", RANKING, ["a reranker"]),
    ("/models/NAME", {"inputs": "a", "parameters": {"threshold": 0.5}}, []),
    ("/models/NAME", RED, ["an image"]),
    ("/models/NAME", {"inputs": RED_URL}, ["an image"]),
    ("/models/NAME", {"inputs": [RED_URL.partition(",")[2]]}, ["an image"]),
    ("/v1/rerank", {"model": "NAME", "query": "a", "documents": [RED_URL]}, []),
    ("/models/NAME/embed", {"inputs": RED_URL}, []),
    ("/models/NAME/predict", {"inputs": RED_URL}, []),
    ("/models/NAME/embed", {"inputs": "a"}, ["a text embedding model"]),
    ("/models/NAME/embed_all", {"inputs": "a"}, ["a text embedding model"]),
    ("/models/NAME/embed", RED, []),
    ("/models/NAME/rerank", RANKING, ["a reranker"]),
    ("/models/NAME/predict", {"inputs": "a"}, ["a reranker", "a text classifier"]),
    ("/api/sessions/NAME/1", RED, ["an image"]),
    ("/api/sessions/NAME/1", {"inputs": "a"}, []),
    ("/v2/models/NAME/infer", V2_TEXT, []),
]


@pytest.mark.parametrize(("path", "body", "suited"), CALLS, ids=lambda each: str(each)[:30])
def test_a_model_called_for_the_wrong_task_says_what_it_is(api, names, path, body, suited):
    for kind, name in names.items():
        content = body if isinstance(body, bytes) else json.dumps(body).replace("NAME", name)
        reply = api.post(path.replace("NAME", name), content=content)
        if kind in suited:
            ok(reply)
        else:
            assert reply.status_code in (400, 424), (kind, reply.text)
            assert reply.text.count(f"It is {kind}") == 1, reply.text
            assert f"{name}:1" in reply.text.partition("and takes")[2]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF"])
def test_an_image_is_no_text_but_a_text_may_have_one_in_it(api, names, kind):
    path = f"/models/{names['an entity tagger']}"
    encoded = base64.encodebytes(saved(Image.new("RGB", (8, 8)), kind)).decode()
    refused(api.post(path, json={"inputs": ["a", encoded]}), 400, "inputs[1] is an image")
    ok(api.post(path, json={"inputs": [f"{encoded} is a logo", f"{RED_URL} too", encoded[:12]]}))


def test_a_model_that_takes_other_text_is_not_said_to_take_none(api, names):
    refused(embed(api, names["a text classifier"], "a"), 400, "does not take text to embed. It is")


def test_a_parameter_that_is_nan_is_refused_for_its_value(api, names):
    body = '{"inputs": "a", "parameters": {"stride": NaN}}'
    refused(api.post(f"/models/{names['an entity tagger']}", content=body), 400, "an integer")


KEYS = ["query", "texts", "ids", "input", "parameters", "source_sentence", "sentences"]
KEYS += ["raw_scores", *EVERY_PARAMETER.fields]
LEAVES = st.sampled_from([None, True, 0, 1, -1, 2**64, 0.5, "", "a b", "left", "\ud800", "query"])
VALUES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=2)
    ),
    max_leaves=5,
)


@settings(max_examples=400)
@given(data=st.data())
def test_no_body_is_the_server_s_fault(api, names, data):
    route = data.draw(st.sampled_from([key for key, view in MODEL_VIEWS.items() if view.bodies]))
    described = MODEL_VIEWS[route].bodies["POST"]
    keys = st.sampled_from([*described.fields, *described.fields, *KEYS])
    body = described.example | data.draw(st.dictionaries(keys, VALUES, min_size=1, max_size=2))
    for name in names.values():
        reply = api.post(f"/models/{name}{route}", content=json.dumps(body))
        assert reply.status_code in (200, 400, 422, 424), reply.text
