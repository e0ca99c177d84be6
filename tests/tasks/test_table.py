"""Every task in the table meets the contract of `Task`. A new task needs a row in SAMPLES."""

import json
from typing import NamedTuple
from unittest.mock import Mock

import numpy as np
import onnx
import pytest
from PIL import Image

from inference.codecs.exchange import Target
from inference.engine.load_check.inspection import read_signature
from inference.engine.onnx.runner import Runner
from inference.engine.onnx.runtime import open_session
from inference.errors import BadRequest
from inference.schema.options import Options
from inference.schema.signature import Signature
from inference.tasks import files
from inference.tasks.files import ALL_FILES, Folder
from inference.tasks.table import STATED, TASKS, detect, supported
from tests.support import detectors, heads, models
from tests.support.samples import saved
from tests.tasks.versions import Runs


class Sample(NamedTuple):
    files: dict[str, bytes]  # of a version that has the task, and embeds if the task can
    body: bytes  # as the playground sends it


PREPROCESSOR = {"image_processor_type": "ViTImageProcessor", "size": {"height": 8, "width": 8}}
SAMPLES = {
    "rerank": Sample(heads.reranker(), b"q\na"),
    "classes": Sample(heads.moods(), b"g c"),
    "entities": Sample(heads.tagger(), b"p q o"),
    "text": Sample(models.words() | models.sentence_files(), b"a b c"),
    "detection": Sample(detectors.detr_files(), saved(detectors.scene())),
    "image": Sample(
        {
            "model.onnx": models.mean_colour("image_embeds"),
            "preprocessor_config.json": json.dumps(PREPROCESSOR).encode(),
        },
        saved(Image.new("RGB", (20, 10), "orange")),
    ),
}


class Version:
    def __init__(self, root, files):
        self.folder = Folder(models.write(root, files), "model.onnx", files)
        session = open_session(files["model.onnx"], Options(), None, 1)
        self.signature = read_signature(session, onnx.load_from_string(files["model.onnx"]))
        self.settings = detect(self.folder, self.signature, {})
        self.target = Target("m", "7", self.signature, self.settings, is_proved=True)
        self.runs = Runs(Runner(session, self.signature).run, root)


@pytest.fixture(scope="module", params=TASKS.values(), ids=TASKS)
def task(request):
    return request.param


@pytest.fixture(scope="module")
def version(task, tmp_path_factory):
    return Version(tmp_path_factory.mktemp(task.name), SAMPLES[task.name].files)


def test_a_task_has_all_the_words_that_the_pages_show(task):
    assert TASKS[task.name] is task
    assert all([task.noun, task.kind, task.lacking, task.prompt, task.verb, task.stated.help])
    assert task.file in ALL_FILES


def test_a_task_s_file_turns_on_that_task_alone(task, version):
    also = [TASKS["classes"]] if task.name == "rerank" else []  # A pair's score is a class's too.
    assert supported(version.settings) == [task, *also]
    names = set(version.folder.names) - {task.file}
    assert detect(Folder(version.folder.root, "model.onnx", names), version.signature, {}) == {}


def test_the_settings_survive_being_stored_as_json(task, version):
    assert json.loads(json.dumps(version.settings))[task.name] == task.settings_of(version.target)


def test_a_null_takes_back_the_stated_settings(task):
    assert STATED.clean({task.name: None}, "the body") == {task.name: None}


def test_a_model_that_does_not_suit_is_stored_with_the_reason(task, version):
    nothing = Signature({}, version.signature.outputs)
    settings = detect(version.folder, nothing, {})
    assert (supported(settings), task.may_suit(nothing)) == ([], False)
    with pytest.raises(BadRequest, match=f"m/7 does not take {task.noun}: ") as error:
        task.try_out(Target("m", "7", nothing, settings), SAMPLES[task.name].body)
    assert str(error.value).endswith(settings[task.name]["problem"])


def test_a_version_without_the_task_says_what_it_lacks(task, version):
    with pytest.raises(BadRequest) as error:
        task.try_out(Target("m", "7", version.signature), SAMPLES[task.name].body)
    assert str(error.value).endswith(task.lacking)


def test_the_playground_s_request_is_run_counted_encoded_and_previewed(task, version):
    exchange = task.try_out(version.target, SAMPLES[task.name].body)
    outputs = exchange.run(version.runs)
    assert exchange.count_rows(version.target) == 1
    assert json.loads(exchange.encode(outputs))
    preview = exchange.preview(outputs)
    assert (
        preview.documents
        or preview.entities
        or preview.outputs
        or preview.predictions
        or preview.boxes
    )


def test_a_shadow_gets_a_request_of_its_own_with_its_own_settings(task, version):
    exchange = task.try_out(version.target, SAMPLES[task.name].body)
    repeated = exchange.for_shadow(version.target)
    assert repeated is not exchange
    np.testing.assert_equal(repeated.run(version.runs), exchange.run(version.runs))
    with pytest.raises(BadRequest, match="m/8 does not take"):
        exchange.for_shadow(Target("m", "8", version.signature))


def test_the_sample_call_and_the_usage_name_the_version(task, version):
    call = task.sample_call(version.target)
    assert bool(call.json) != bool(call.file)
    assert bool(call.file) == bool(task.file_input)
    for text in (f"{call.path} {call.json}", task.usage("m", "7")):
        assert "m:7" in text or "m/7" in text


@pytest.mark.parametrize("content", [heads.reranker(), {"model.onnx": detectors.yolo()}])
def test_a_tokenizer_or_the_metadata_is_read_in_one_child(tmp_path, monkeypatch, content):
    monkeypatch.setattr(files, "call_in_child", spy := Mock(wraps=files.call_in_child))
    assert supported(Version(tmp_path, content).settings)
    assert spy.call_count == 1


def test_a_file_is_told_from_json_by_its_first_bytes():
    for task in (each for each in TASKS.values() if each.file_input):
        assert task.file_input.start.match(SAMPLES[task.name].body)
        assert not any(
            map(task.file_input.start.match, [b"{", b"[", b'"', b" {", b"\xef\xbb\xbf{"])
        )


def test_the_probes_give_the_same_distinct_vectors_each_time(task, version):
    if not task.embeds(task.settings_of(version.target)):
        pytest.skip("this task gives no embeddings")
    vectors = task.embed_probes(version.target, version.runs)
    assert vectors.ndim == 2
    assert len(np.unique(vectors, axis=0)) > 1
    np.testing.assert_equal(task.embed_probes(version.target, version.runs), vectors)
