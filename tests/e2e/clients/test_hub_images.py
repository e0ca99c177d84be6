"""Images through the real clients of Hugging Face and OpenAI."""

import base64

import pytest
from huggingface_hub import InferenceClient
from openai import OpenAI

from tests.support import detectors, images, models
from tests.support.samples import saved


def client(server, name):
    return InferenceClient(f"{server.url}/models/{name}:1", token=server.key)


def test_objects_are_detected(server, api):
    detector = client(server, api.serve(detectors.yolo()))
    photo = saved(detectors.scene())
    green, red = detector.object_detection(photo)
    assert (green.label, red.label, green.box.xmin) == ("green", "red", 150)
    assert detector.object_detection(photo, threshold=0.85) == [green]


def test_an_image_is_classified(server, api):
    classifier = client(server, images.serve(api, models.mean_colour(), labels_txt="r\ng\nb"))
    assert [each.label for each in classifier.image_classification(images.BLUE)] == [*"brg"]
    (best,) = classifier.image_classification(images.GREEN, top_k=1, function_to_apply="sigmoid")
    assert (best.label, best.score) == ("g", pytest.approx(0.7311, abs=1e-4))


def test_an_image_is_embedded(server, api):
    name = images.serve(api, models.mean_colour("image_embeds"))
    url = f"data:image/png;base64,{base64.b64encode(images.RED).decode()}"
    assert client(server, name).feature_extraction(url).tolist() == [1, 0, 0]
    with OpenAI(base_url=f"{server.url}/v1", api_key=server.key) as openai:
        assert openai.embeddings.create(model=f"{name}:1", input=[url]).data[0].embedding == [
            1,
            0,
            0,
        ]
