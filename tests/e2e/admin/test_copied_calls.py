"""Every call that a version's page offers is run as a user would run it."""

import json
import os
import re
import subprocess
import sys
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper

from inference.tasks.table import TASKS
from tests.support import detectors, models, pipelines, tables
from tests.support.clients import Api, ok
from tests.support.models import build, node, tensor, zipped
from tests.support.samples import saved
from tests.tasks.test_table import SAMPLES

CALL = re.compile(r'<details name="call".*?<summary>(.*?)</summary>.*?<pre[^>]*>(.*?)</pre>', re.S)
RESHAPED = """max_batch_size: 8
input { name: "x" data_type: TYPE_FP32 dims: [1] reshape { shape: [] } }"""


def encoded_matrix():
    """Its second column must be 20 or 30."""
    encoder = node("OneHotEncoder", "code", "y", cats_int64s=[20, 30], zeros=0, domain="ai.onnx.ml")
    nodes = [node("Gather", "X second", "code", axis=1), encoder]
    ports = [tensor("X", ["N", 2])], [tensor("y", ["N", 1, 2])]
    content = build(nodes, *ports, domains=["ai.onnx.ml"], second=[1])
    return detectors.with_metadata(content, {"feature_names": "size, code"})


def convolving():
    ports = [tensor("sound", ["N", 1, "T"])], [tensor("y", ["N", 1, None])]
    return build([node("Conv", "sound w", "y")], *ports, w=np.ones((1, 1, 16), np.float32))


def from_a_map():
    kind = helper.make_map_type_proto(models.STRING, helper.make_tensor_type_proto(1, []))
    vectorizer = node("DictVectorizer", "x", "y", string_vocabulary=["a"], domain="ai.onnx.ml")
    ports = [helper.make_value_info("x", kind)], [tensor("y", [1, 1])]
    return build([vectorizer], *ports, domains=["ai.onnx.ml"])


def from_a_sequence():
    inputs = [helper.make_tensor_sequence_value_info("x", models.FLOAT, ["N"])]
    return build([node("ConcatFromSequence", "x", "y", axis=0)], inputs, [tensor("y")])


def around(api, content):
    """Returns a pipeline whose only step is this model, under other names for its inputs."""
    name = api.serve(content)
    version = ok(api.get(f"/api/models/{name}/versions/1"))
    inputs = {each: f"{each}_in" for each in version["inputs"]}
    outputs = {each: each for each in version["outputs"]}
    step = {"model": name, "inputs": inputs, "outputs": outputs}
    return json.dumps({"inputs": [*inputs.values()], "outputs": [*outputs], "steps": [step]})


# For each kind of version: what is uploaded, and how many calls it has beyond the usual three.
KINDS = {
    **{
        name: (lambda api, name=name: zipped(SAMPLES[name].files), 1 + (name == "rerank"))
        for name in TASKS
    },
    "YOLO": (lambda api: detectors.yolo(), 1),
    "ZipMap": (lambda api: models.scikit_learn_default(), 0),
    "OneHotEncoder": (lambda api: models.churn()[0], 2),
    "encoded matrix": (lambda api: encoded_matrix(), 2),
    "free width": (
        lambda api: detectors.with_metadata(models.times(2, ["N", "W"]), {"feature_names": "a, b"}),
        2,
    ),
    "pipeline": (lambda api: json.dumps(pipelines.chain(api.serve(models.times(2)))), 0),
    "pipeline of a table": (lambda api: around(api, models.churn()[0]), 2),
    "Triton": (lambda api: zipped({"model.onnx": models.times(2), "config.pbtxt": RESHAPED}), 0),
    "convolution": (lambda api: convolving(), 0),
    "scalar": (lambda api: models.looping(), 0),
    "booleans": (lambda api: models.identity(models.BOOL), 0),
    "float16": (lambda api: models.identity(TensorProto.FLOAT16), 0),
    "bfloat16": (lambda api: models.identity(TensorProto.BFLOAT16), 0),
    "texts": (lambda api: tables.one_hot(["it's", '"$HOME"']), 2),
    "map": (lambda api: from_a_map(), 0),
    "sequence": (lambda api: from_a_sequence(), 0),
}


@pytest.fixture(scope="module")
def admin(server):
    with Api(server.url) as client:
        assert client.log_in("admin", server.password)
        yield client


def copied_calls(admin, name):
    listed = admin.get("/admin/models_app/version/", params={"q": name}).text
    (path,) = re.findall(rf'href="([^"?]+/change/)[^"]*">{name}/1<', listed)
    return {title: unescape(text) for title, text in CALL.findall(admin.get(path).text)}


@pytest.mark.parametrize("kind", KINDS)
def test_every_copied_call_works(kind, admin, api, server, tmp_path, monkeypatch, capsys):
    make, more = KINDS[kind]
    calls = copied_calls(admin, api.serve(make(api)))
    assert len(calls.keys() - {"tritonclient"}) == 2 + more
    assert ("tritonclient" in calls) == (kind not in ("map", "sequence"))
    (tmp_path / "photo.jpg").write_bytes(saved(detectors.scene(), "JPEG"))
    monkeypatch.setenv("KEY", server.key)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for title, text in calls.items():
        if title.startswith("curl"):
            line = f"{text} --silent --fail-with-body"
            done = subprocess.run(["sh", "-c", line], cwd=tmp_path, capture_output=True)
            assert done.returncode == 0, (title, done.stdout)
            json.loads(done.stdout)
        else:
            names = {}
            exec(text, names)  # tritonclient raises an error by itself.
            assert title == "tritonclient" or names["reply"].ok, names["reply"].text
            assert capsys.readouterr().out.strip() != "None"
