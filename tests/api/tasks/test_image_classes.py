"""The `top` classes of an image."""

import json

import numpy as np
import pytest

from tests.support import models
from tests.support.clients import ok, refused
from tests.support.images import BLUE, GREEN, RED, send, serve


@pytest.fixture(scope="module")
def colours(api):
    return serve(api, models.mean_colour(), labels_txt="\ufeffred\r\ngreen\r\nblue\r\n")


def test_the_top_classes_of_each_file_in_the_order_sent(api, colours):
    predictions = ok(send(api, colours, BLUE, RED, GREEN, top=2))["predictions"]
    assert [[each["label"] for each in image] for image in predictions] == [
        ["blue", "red"],
        ["red", "green"],
        ["green", "red"],
    ]
    assert predictions[0][0] == {
        "label": "blue",
        "index": 2,
        "score": pytest.approx(np.e / (np.e + 2)),
    }
    assert ok(send(api, colours, GREEN)) == {"logits": [[0, 1, 0]]}
    form = api.post(f"/api/sessions/{colours}/1", files={"image": RED}, data={"top": 9})
    assert len(ok(form)["predictions"][0]) == 3


def test_scores_that_are_not_logits_stay_as_they_are_and_labels_must_fit(api):
    config = json.dumps({"id2label": {"2": "b", "0": "r", "1": "g"}})
    name = serve(api, models.mean_colour("y"), config_json=config)
    assert ok(send(api, name, GREEN, top=1))["predictions"] == [
        [{"label": "g", "index": 1, "score": 1}]
    ]
    name = serve(api, models.mean_colour(), labels_txt="background\nr\ng\nb")
    refused(send(api, name, GREEN, top=1), 400, "4 labels", "3 classes")


def test_a_regression_s_value_is_not_squashed(api):
    name = serve(api, models.mean_colour(), config_json='{"problem_type": "regression"}')
    assert ok(send(api, name, BLUE, top=1))["predictions"] == [
        [{"label": None, "index": 2, "score": 1}]
    ]


def test_an_embedder_s_dimensions_are_not_ranked(api):
    name = serve(api, models.mean_colour("image_embeds"))
    assert ok(send(api, name, BLUE)) == {"image_embeds": [[0, 0, 1]]}
    refused(send(api, name, BLUE, top=1), 400, "'image_embeds'", "not classes")
    settings = ok(api.get(f"/api/models/{name}/versions/1"))["adapters"]["image"]
    assert settings["embedding"] == "image_embeds"


def test_top_in_the_query_and_the_form_must_agree(api, colours):
    reply = api.post(f"/api/sessions/{colours}/1?top=1", files={"image": RED}, data={"top": 2})
    refused(reply, 400, "`top` is given more than once")
