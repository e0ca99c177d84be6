"""Calls that optimise a version, and small models that every form suits."""

import json

import numpy as np
from PIL import Image

from tests.support import models
from tests.support.clients import eventually, ok
from tests.support.images import PLAIN
from tests.support.models import build, node, tensor
from tests.support.samples import saved

QUICK = {"seconds": 0.05, "concurrency": 2}


def start(api, name, **fields):
    return api.post(f"/api/models/{name}/optimisations", json=QUICK | fields)


def path_of(job):
    return f"/api/models/{job['model']}/optimisations/{job['id']}"


def once(api, job, has_come=lambda job: job["finished_at"]):
    """Returns the job as it is when that has come about. By default, that is its end."""
    return eventually(lambda: has_come(found := ok(api.get(path_of(job)))) and found, 280)


def save(api, job, form, settings="as now", **fields):
    (trial,) = (
        each for each in job["trials"] if [form, settings] == [each["form"], each["settings"]]
    )
    return api.post(f"{path_of(job)}/save", json={"trial": trial["trial"], **fields})


def classifier_files():
    """A convolution tells red, green and blue apart. Its opset has no per-channel scales."""
    nodes = [
        node("Conv", "pixels kernel", "features"),
        node("GlobalAveragePool", "features", "pooled"),
        node("Flatten", "pooled", "logits"),
    ]
    kernel = np.eye(3, dtype=np.float32).reshape(3, 3, 1, 1) * 1.1 + 0.013
    ports = [tensor("pixels", ["N", 3, 8, 8])], [tensor("logits", ["N", 3])]
    return models.zipped(
        {
            "onnx/model.onnx": build(nodes, *ports, opset=11, kernel=kernel),
            "preprocessor_config.json": json.dumps(PLAIN),
            "labels.txt": "red\ngreen\nblue\n",
        }
    )


def photos(count):
    """Returns PNGs of one colour each, in which one channel leads clearly."""
    colours = (
        [255 - at if channel == at % 3 else at for channel in range(3)] for at in range(count)
    )
    return [saved(Image.new("RGB", (8, 8), tuple(each)), "PNG") for each in colours]
