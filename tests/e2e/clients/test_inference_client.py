"""huggingface_hub's own client, and OpenAI's, at a model's address on a real server."""

import base64
from contextlib import ExitStack

import numpy as np
import openai
import pytest
from huggingface_hub import InferenceClient
from huggingface_hub.errors import HfHubHTTPError
from PIL import Image

from tests.support import detectors, heads, models, needs, samples
from tests.support.clients import new_name
from tests.support.samples import saved

RECORDED = np.load(samples.REFERENCE)["embeddings"]
PREPROCESSOR = {"image_processor_type": "ViTImageProcessor", "size": {"height": 8, "width": 8}}
BLUE = Image.new("RGB", (40, 20), "blue")


@pytest.fixture
def connect(server):
    with ExitStack() as stack:
        yield lambda name, **more: stack.enter_context(
            InferenceClient(f"{server.url}/models/{name}", token=server.key, **more)
        )


@pytest.fixture(scope="module")
def minilm(server):
    needs.minilm()
    server.command("add", name := new_name(), "1", "hf:Xenova/all-MiniLM-L6-v2")
    return name


@pytest.mark.parametrize("route", ["", ":1", "/embed"])
def test_feature_extraction(connect, minilm, route):
    client = connect(minilm + route)
    np.testing.assert_allclose(
        client.feature_extraction(samples.TEXTS[-2:]), RECORDED[-2:], atol=1e-5
    )
    short = client.feature_extraction(
        "Hello", normalize=True, dimensions=8, truncation_direction="left", encoding_format="float"
    )
    np.testing.assert_allclose(
        short, [RECORDED[0, :8] / np.linalg.norm(RECORDED[0, :8])], atol=1e-5
    )
    with pytest.raises(HfHubHTTPError, match="limit of 256 tokens"):
        client.feature_extraction(samples.TEXTS[-1], truncate=False)


@pytest.mark.parametrize("route", ["", "/similarity"])
def test_sentence_similarity(connect, minilm, route):
    found = connect(minilm + route).sentence_similarity(samples.TEXTS[1], samples.TEXTS[:5])
    np.testing.assert_allclose(found, RECORDED[:5] @ RECORDED[1], atol=1e-5)


def test_health_info_and_a_call_for_another_task(connect, minilm):
    client = connect(minilm, provider="hf-inference")  # Without it, the client refuses these two.
    assert client.health_check()
    assert client.get_endpoint_info()["max_input_length"] == 256
    with pytest.raises(HfHubHTTPError, match="It is a text embedding model"):
        client.image_classification(saved(BLUE))


def test_openai_s_client_at_the_model_s_address(server, minilm):
    address = f"{server.url}/models/{minilm}/v1"
    with openai.OpenAI(base_url=address, api_key=server.key, max_retries=0) as client:
        reply = client.embeddings.create(model="any", input=samples.TEXTS[-2:])
        np.testing.assert_allclose(
            [each.embedding for each in reply.data], RECORDED[-2:], atol=1e-5
        )
        with pytest.raises(openai.UnprocessableEntityError, match="the model's 384"):
            client.embeddings.create(model="any", input="Hello", dimensions=385)


def test_openai_s_client_embeds_an_image(server, api):
    files = {"model.onnx": models.mean_colour("image_embeds")}
    name = heads.serve(api, files, preprocessor_config=PREPROCESSOR)
    url = "data:image/png;base64," + base64.b64encode(saved(BLUE)).decode()
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=server.key, max_retries=0) as client:
        (found,) = client.embeddings.create(model=name, input=url).data
    np.testing.assert_allclose(found.embedding, [-1, -1, 1], atol=1e-6)


def test_text_classification(api, connect):
    client = connect(heads.serve(api, heads.moods()))
    found = client.text_classification("g g c")
    powers = np.exp([2, 1, 0])
    np.testing.assert_allclose([each.score for each in found], powers / powers.sum(), rtol=1e-6)
    (best,) = client.text_classification("g g c", top_k=1, function_to_apply="none")
    assert (best.label, best.score) == (found[0].label, 2)


def test_token_classification(api, connect):
    client = connect(heads.serve(api, heads.tagger()))
    found = client.token_classification("😀 o p q o l", aggregation_strategy="simple")
    spans = [(each.entity_group, each.start, each.end) for each in found]
    assert spans == [("PER", 4, 7), ("LOC", 10, 11)]


def test_image_classification(api, connect):
    files = {"model.onnx": models.mean_colour(), "labels.txt": b"red\ngreen\nblue"}
    client = connect(heads.serve(api, files, preprocessor_config=PREPROCESSOR))
    assert [each.label for each in client.image_classification(saved(BLUE))] == [
        "blue",
        "red",
        "green",
    ]
    (best,) = client.image_classification(saved(BLUE), top_k=1, function_to_apply="none")
    assert (best.label, best.score) == ("blue", 1)


def test_object_detection(api, connect):
    client, photo = connect(heads.serve(api, detectors.detr_files())), saved(detectors.scene())
    assert {each.label for each in client.object_detection(photo)} == {"green", "red"}
    (found,) = client.object_detection(photo, threshold=0.85)
    box = [found.box.xmin, found.box.ymin, found.box.xmax, found.box.ymax]
    np.testing.assert_allclose(box, detectors.PATCHES["green"], atol=1)
