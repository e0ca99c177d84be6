"""A model folder that changes. The tests make each poll themselves."""

import shutil

import numpy as np
import pytest
from django.conf import settings

from inference.errors import BadRequest, LoadFailed
from inference.operations.ingest import model_folder
from inference.operations.repository.following import Poller, load_folder
from ortsite.commands import serve
from ortsite.commands.prepare_model import parse
from tests.support import models
from tests.support.clients import new_name, ok, refused
from tests.support.in_process import without_children

INPUT = b'input { name: "x" data_type: TYPE_FP32 dims: -1 }\n'
CONFIG = INPUT + b'output { name: "y" data_type: TYPE_FP32 dims: -1 label_filename: "l.txt" }\n'
FILES = {"config.pbtxt": CONFIG, "l.txt": b"a\nb\n", "1/model.onnx": models.times(1)}


class Folder:
    def __init__(self, root, api):
        self.root, self._api, self._poller = root, api, Poller()

    def add(self, files):
        return models.write(self.root / new_name(), files)

    def poll(self, times=2):
        with without_children():
            for _ in range(times):
                self._poller.poll()

    def factor(self, model):
        entry = {"name": "x", "datatype": "FP32", "shape": [1], "data": [1]}
        reply = self._api.post(f"/v2/models/{model.name}/infer", json={"inputs": [entry]})
        return None if reply.status_code == 404 else ok(reply)["outputs"][0]["data"][0]

    def index(self, model):
        listed = ok(self._api.post("/v2/repository/index"))
        return {
            each["version"]: f"{each['state']} {each['reason']}".strip()
            for each in listed
            if each["name"] == model.name
        }


@pytest.fixture
def folder(site, api, tmp_path, monkeypatch):
    (tmp_path / "models").mkdir()
    monkeypatch.setattr(settings, "MODEL_DIR", tmp_path / "models")
    monkeypatch.setattr(settings.RUN_FOLDER, "repository", tmp_path / "notes")
    return Folder(tmp_path / "models", api)


def test_new_and_changed_versions_are_served_once_they_lie_still_and_removed_ones_stop(folder):
    model = folder.add(FILES)
    folder.poll(1)
    assert folder.factor(model) is None
    folder.poll(1)
    assert folder.factor(model) == 1
    for files, factor in (
        ({"2/model.onnx": models.times(2)}, 2),
        ({"2/model.onnx": models.times(20)}, 20),
        ({"config.pbtxt": CONFIG + b"version_policy { specific { versions: 1 } }"}, 1),
        ({"config.pbtxt": CONFIG}, 20),
    ):
        models.write(model, files)
        folder.poll()
        assert folder.factor(model) == factor
    assert folder.index(model) == {"1": "UNAVAILABLE unloaded", "2": "READY"}
    shutil.rmtree(model / "2")
    folder.poll()
    assert folder.factor(model) == 1
    shutil.rmtree(model)
    folder.poll()
    assert folder.factor(model) is None


def test_a_model_with_no_config_is_followed_too(folder, api):
    model = folder.add({"1/model.onnx": models.times(1), "2/model.onnx": models.times(2)})
    folder.poll()
    assert folder.factor(model) == 2
    shutil.rmtree(model / "2")
    folder.poll()
    assert folder.index(model) == {"1": "READY", "2": "UNAVAILABLE unloaded"}
    models.write(model, FILES)
    folder.poll()
    assert ok(api.get(f"/api/sessions/{model.name}/1"))["preset"] == "auto"


def test_what_is_half_copied_or_broken_never_replaces_what_is_serving(folder):
    whole = FILES | {"2/model.onnx": models.times(2)}
    model = folder.add(whole)
    folder.poll()
    for file, content, words in (
        ("3/model.onnx", models.times(3)[:40], "version 3"),
        ("2/model.onnx", models.times(3)[:-4], "version 2"),
        ("2/model.onnx", models.mean_colour(), "no input 'x'"),
        ("2/model.onnx", None, "version 2 has lost its model file"),
        ("config.pbtxt", CONFIG[:20], "cannot be read"),
        ("config.pbtxt", INPUT, "only the start"),
        ("config.pbtxt", b"", "only the start"),
        ("config.pbtxt", None, "is missing"),
        ("l.txt", b"a\n", "only the start"),
    ):
        if content is None:
            (model / file).unlink()
        else:
            models.write(model, {file: content})
        folder.poll()
        assert (folder.factor(model), folder.index(model)["2"][:5]) == (2, "READY"), words
        assert words in str(list(folder.index(model).values()))
        models.write(model, whole)
        shutil.rmtree(model / "3", ignore_errors=True)
    folder.poll()
    assert folder.index(model)["2"] == "READY"


def test_files_that_change_while_they_are_read_are_not_served(folder, monkeypatch):
    model, gather = folder.add(FILES), model_folder.gather

    def copy_meanwhile(*arguments):
        gather(*arguments)
        monkeypatch.setattr(model_folder, "gather", gather)
        models.write(model, {"l.txt": b"a\nb\nc\n", "1/model.onnx": models.times(5)})

    monkeypatch.setattr(model_folder, "gather", copy_meanwhile)
    folder.poll()
    assert folder.factor(model) is None
    folder.poll()
    assert folder.factor(model) == 5


def test_a_folder_that_is_away_stops_nothing(folder):
    model = folder.add(FILES)
    folder.poll()
    shutil.rmtree(folder.root)
    for _ in range(2):
        with pytest.raises(FileNotFoundError):
            folder.poll(1)
    assert folder.factor(model) == 1


def ensemble(step, version=-1, given="x"):
    maps = f'input_map {{ key: "{given}" value: "x" }} output_map {{ key: "y" value: "y" }}'
    steps = f'step {{ model_name: "{step.name}" model_version: {version} {maps} }}'
    text = f'platform: "ensemble" ensemble_scheduling {{ {steps} }}\n'
    return {"config.pbtxt": text.encode() + CONFIG, "l.txt": b"a\n"}


def test_an_ensemble_keeps_what_it_needs_until_it_has_gone_itself(folder):
    step = folder.add(FILES)
    outer = folder.add(ensemble(step, 1))
    folder.poll()
    models.write(step, {"2/model.onnx": models.times(2)})
    folder.poll()
    assert (folder.factor(outer), folder.factor(step)) == (1, 2)
    models.write(outer, ensemble(step))
    folder.poll()
    assert (folder.factor(outer), folder.index(step)["1"]) == (2, "UNAVAILABLE unloaded")
    shutil.rmtree(step)
    folder.poll()
    assert folder.factor(outer) == 2
    shutil.rmtree(outer)
    folder.poll()
    assert (folder.factor(outer), folder.factor(step)) == (None, None)


def test_an_ensemble_is_served_when_its_step_arrives_and_may_change_with_it(folder):
    step = folder.root / new_name()
    outer = folder.add(ensemble(step))
    folder.poll()
    assert step.name in folder.index(outer)["1"]
    models.write(step, {"config.pbtxt": b"", "1/model.onnx": models.times(1)})
    folder.poll()
    assert folder.factor(outer) == 1
    ports = [models.tensor("z")], [models.tensor("y")]
    models.write(step, {"1/model.onnx": models.build([models.node("Neg", "z", "y")], *ports)})
    folder.poll()
    assert folder.factor(outer) == 1
    models.write(outer, ensemble(step, given="z"))
    folder.poll()
    assert folder.factor(outer) == -1


def negating(given):
    ports = [models.tensor(given)], [models.tensor("y")]
    return models.build([models.node("Neg", given, "y")], *ports)


@pytest.mark.parametrize(
    ("config", "label", "given"),
    [({}, "1", "z"), ({"config.pbtxt": b"max_batch_size: 0"}, "2", "z"), ({}, "1", "x")],
)
def test_an_ensemble_and_its_step_change_together_or_not_at_all(folder, config, label, given):
    step = folder.add({"1/model.onnx": models.times(3)} | config)
    inner = folder.add(ensemble(step))
    outer = folder.add(ensemble(inner))
    folder.poll()
    models.write(step, {f"{label}/model.onnx": negating(given)})
    models.write(inner, ensemble(step, given="misspelt"))
    folder.poll()
    assert list(map(folder.factor, (step, inner, outer))) == [3, 3, 3]
    assert "misspelt" in folder.index(step)[label]
    (inner / label).mkdir()
    models.write(inner, ensemble(step, given=given))
    folder.poll()
    assert list(map(folder.factor, (inner, outer))) == [-1, -1]
    assert folder.index(step)[label] == folder.index(inner)[label] == "READY"


def test_an_ensemble_that_changes_before_its_step_waits_for_it(folder):
    step = folder.add({"1/model.onnx": models.times(3)})
    inner = folder.add(ensemble(step, 1))
    outer = folder.add(ensemble(inner))
    folder.poll()
    shutil.rmtree(inner)
    models.write(outer, ensemble(step, 1, given="z"))
    folder.poll()
    assert folder.factor(outer) == 3
    models.write(step, {"1/model.onnx": negating("z")})
    folder.poll()
    assert (folder.factor(outer), folder.factor(inner)) == (-1, None)


@pytest.mark.parametrize("label", ["1", "2"])
def test_steps_that_fit_only_each_other_change_together_or_not_at_all(folder, api, label):
    def pair(width):
        ports = [models.tensor("x", [1])], [models.tensor("y", [width])]
        spread = models.build([models.node("Mul", "x k", "y")], *ports, k=np.ones(width, "f4"))
        ports = [models.tensor("x", [width])], [models.tensor("y", [1])]
        return spread, models.build([models.node("ReduceSum", "x", "y")], *ports)

    first, last = steps = [folder.add({"1/model.onnx": each}) for each in pair(2)]
    maps = 'input_map {{ key: "x" value: "{}" }} output_map {{ key: "y" value: "{}" }}'
    text = "".join(
        f'step {{ model_name: "{step.name}" model_version: -1 {maps.format(*tensors)} }}'
        for step, tensors in zip(steps, ("xt", "ty"), strict=True)
    )
    config = f'platform: "ensemble" ensemble_scheduling {{ {text} }}'.encode() + CONFIG
    outer = folder.add({"config.pbtxt": config, "l.txt": b"a\n"})
    name = outer.name
    folder.poll()
    example = {"inputs": {"x": [1]}, "outputs": {"y": [2]}}
    ok(api.put(f"/api/models/{name}/examples/one", json=example), 201)
    for step, content in zip(steps, pair(3), strict=True):
        models.write(step, {f"{label}/model.onnx": content})
    folder.poll()
    assert folder.factor(outer) == 2
    assert "0% of the examples" in folder.index(first)[label]
    ok(api.delete(f"/api/models/{name}/examples/one"), 204)
    models.write(last, {f"{label}/model.onnx": pair(3)[1]})
    folder.poll()
    assert folder.factor(outer) == 3


def test_deleting_a_step_s_latest_version_takes_its_ensembles_back_too(folder):
    step = folder.add(FILES | {"2/model.onnx": models.times(2)})
    outer = folder.add(ensemble(step))
    folder.poll()
    assert folder.factor(outer) == 2
    shutil.rmtree(step / "2")
    folder.poll()
    assert (folder.factor(outer), folder.factor(step)) == (1, 1)


def test_a_load_changes_no_version_if_another_would_break_an_ensemble(folder, api):
    files = {"config.pbtxt": b"version_policy { all {} }", "1/model.onnx": models.times(1)}
    step = folder.add(files)
    ok(api.post(f"/v2/repository/models/{folder.add(ensemble(step)).name}/load"))
    models.write(step, {"1/model.onnx": models.times(5), "2/model.onnx": negating("z")})
    with without_children():
        refused(api.post(f"/v2/repository/models/{step.name}/load"), 409, "pipeline")
    assert folder.factor(step) == 1


def test_loading_an_ensemble_again_replaces_its_changed_steps_with_it(folder, api):
    step = folder.add({"1/model.onnx": models.times(3)})
    outer = folder.add(ensemble(step))
    path = f"/v2/repository/models/{outer.name}/load"
    ok(api.post(path))
    models.write(step, {"1/model.onnx": negating("z")})
    refused(api.post(path), 409, "failed to load", "no input")
    assert folder.factor(outer) == 3
    models.write(outer, ensemble(step, given="z"))
    ok(api.post(path))
    assert folder.factor(outer) == -1


def test_a_version_with_leading_zeros_is_served_only_if_there_is_no_other(folder):
    model = folder.add(FILES | {"002/model.onnx": models.times(2)})
    folder.poll()
    assert folder.factor(model) == 1
    shutil.rmtree(model / "1")
    folder.poll()
    assert folder.factor(model) == 2


def test_versions_with_the_same_files_are_loaded_together(folder):
    files = {f"{label}/model.onnx": models.times(77) for label in "12"}
    model = folder.add(files)
    folder.poll()
    assert (folder.index(model), folder.factor(model)) == ({"1": "READY", "2": "READY"}, 77)


def test_a_load_call_brings_an_ensemble_s_steps_and_unload_may_take_them(folder, api):
    step = folder.add(FILES)
    outer = folder.add(ensemble(folder.add(ensemble(step))))
    ok(api.post(f"/v2/repository/models/{outer.name}/load"))
    assert (folder.factor(outer), folder.factor(step)) == (1, 1)
    refused(api.post(f"/v2/repository/models/{step.name}/unload"), 409, "pipeline")
    body = {"parameters": {"unload_dependents": True}}
    ok(api.post(f"/v2/repository/models/{outer.name}/unload", json=body))
    assert (folder.factor(outer), folder.factor(step)) == (None, None)


def test_a_version_that_an_earlier_release_served_does_not_stop_the_start(folder):
    model = folder.add({"1/model.onnx": models.times(4), "2/model.onnx": models.times(5)})
    with without_children():
        serve._prepare(parse(f"{model.name}:1"))
        models.write(model, {"config.pbtxt": b'input { name: "z" }'})
        serve._prepare(parse(f"{model.name}:1"))
        assert folder.factor(model) == 4
        with pytest.raises(BadRequest, match="no input 'z'"):
            serve._prepare(parse(f"{model.name}:2"))


def test_the_start_goes_past_what_cannot_be_served_and_the_index_says_why(folder, api):
    python = folder.add({"config.pbtxt": b'backend: "python"', "1/model.py": b""})
    reasons = {
        python: "backend is 'python'",
        folder.add(FILES | {"config.pbtxt": b"sequence_batching {}"}): "sequences are not",
        folder.add({"1/model.plan": b""}): "no ONNX model",
        folder.add(FILES | {"config.pbtxt": b'input { name: "z" }'}): "no input 'z'",
        folder.add(ensemble(python)): f"'{python.name}': its backend",
        models.write(folder.root / "a b", FILES): "name may have only",
    }
    good = folder.add(FILES)
    with without_children():
        load_folder()
    assert folder.factor(good) == 1
    for model, words in reasons.items():
        (state,) = folder.index(model).values()
        assert state.startswith("UNAVAILABLE")
        assert words in state
    refused(api.post(f"/v2/repository/models/{python.name}/load"), 400, "failed to load", "python")
    refused(api.post(f"/v2/models/{python.name}/infer"), 404, "unknown model", "'python'")

    folder.add(FILES | {"1/model.onnx": b"broken"})
    with without_children(), pytest.raises(LoadFailed):
        load_folder()
