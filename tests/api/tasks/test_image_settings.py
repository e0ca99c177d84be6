"""An image model's settings come from its files, or are stated."""

import numpy as np
import pytest
from onnx import TensorProto

from tests.support import models, needs, samples
from tests.support.clients import ok, refused
from tests.support.images import GREEN, PLAIN, RED, send, serve, state

RECORDED = dict(np.load(samples.REFERENCE))
FROM_HUB = [pytest.param(name, marks=pytest.mark.slow) for name in samples.HUB_PROCESSORS]


@pytest.mark.parametrize("processor", [*FROM_HUB, *samples.OWN_PROCESSORS])
def test_preprocessing_is_that_of_transformers(api, processor):
    files = needs.from_hub(samples.processor_files, processor)
    name = api.serve(models.zipped({"model.onnx": models.identity(shape=[*"NCHW"]), **files}))
    found = np.ravel(ok(send(api, name, *samples.pictures()))["y"])[:: samples.EVERY]
    np.testing.assert_allclose(found, RECORDED[processor], atol=1e-5)


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({"do_pad": True}, "'do_pad' is not implemented"),
        ({"size": {"shortest_edge": 8, "longest_edge": 9}}, "'longest_edge'"),
        ({"image_processor_type": "DetrImageProcessor"}, "'DetrImageProcessor'"),
        ({"resample": 0}, "resample: 0"),
        ({"size": 16}, "float32[-1,3,8,8]"),
    ],
)
def test_a_setting_that_is_not_implemented_is_refused_by_name(api, change, word):
    name = serve(api, models.mean_colour(), PLAIN | change)
    refused(send(api, name, RED), 400, word)
    refused(state(api, name, mean=0, std=1), 400, word)
    ok(state(api, name, mean=0, std=1, height=8, width=8, resample="bicubic"))


def test_settings_may_be_stated_and_the_layout_follows_the_model(api):
    name = serve(api, models.identity(shape=[1, 2, 2, 3]), None)
    refused(state(api, name, channels="bgr"), 400, "`mean` and `std`")
    ok(state(api, name, channels="bgr", rescale=1, mean=[1, 2, 5], std=2))
    assert np.array(ok(send(api, name, RED, GREEN))["y"])[:, 0, 0].tolist() == [
        [-0.5, -1, 125],
        [-0.5, 126.5, -2.5],
    ]
    name = serve(api, models.identity(TensorProto.UINT8, ["N", 1, "H", "W"]), None)
    refused(state(api, name, resample="bicubic"), 400, "`height` must be stated")
    ok(state(api, name, height=1, width=2))
    assert ok(send(api, name, GREEN)) == {"x": [[[[150, 150]]]]}
