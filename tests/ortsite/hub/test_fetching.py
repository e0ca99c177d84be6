"""Which of a repository's files a version gets, and what it records of them."""

import pytest
from django.test import override_settings

from inference.errors import BadRequest
from ortsite.commands.add import add_source
from tests.support import models
from tests.support.clients import new_name
from tests.support.converter import LocalRepository, embedder, installed
from tests.support.hub import COMMIT
from tests.support.in_process import without_children


@pytest.fixture
def add(site, tmp_path, monkeypatch):
    """Adds version 1 of one model, from a repository with these files."""
    monkeypatch.setattr("os.sync", lambda: None)
    name = new_name()

    def add(files, file="", commit=COMMIT):
        repository = LocalRepository(tmp_path, files, commit)
        monkeypatch.setattr("ortsite.hub.fetching.Repository", lambda *_: repository)
        with without_children(), override_settings(CONVERTER_DIR=installed(tmp_path).folder):
            return add_source(name, "1", f"hf:acme/model{file}")

    return add


def test_the_same_files_at_a_later_commit_need_no_replacing(add):
    first = add({"model.onnx": models.times(2)})
    second = add({"model.onnx": models.times(2)}, commit="2" * 40)
    assert first.source == f"hf:acme/model@{COMMIT}:model.onnx"
    assert (second.digest, second.source) == (first.digest, f"hf:acme/model@{'2' * 40}:model.onnx")


@pytest.mark.parametrize(("file", "taken"), [("", "x"), (":model.safetensors", "input_ids")])
def test_an_export_is_preferred_unless_the_weights_are_named(add, file, taken):
    version = add(embedder() | {"onnx/model.onnx": models.times(2), "tokenizer.json": {}}, file)
    assert version.signature["inputs"][0]["name"] == taken


def test_a_conversion_keeps_the_modules_files_and_not_the_original_weights(add):
    dense = {"2_Dense/config.json": {}, "2_Dense/model.safetensors": b""}
    files = embedder() | models.sentence_files("mean", "Dense") | dense
    own = {"config.json", "modules.json", "1_Pooling/config.json", *dense}
    assert {*add(files).files} == {"model.onnx", "tokenizer.json", *own}


def test_a_file_that_is_no_model_is_refused_with_the_choices(add):
    with pytest.raises(BadRequest, match=r"It has 'model\.safetensors'"):
        add(embedder(), ":modeling.py")
