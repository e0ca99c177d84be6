"""A conversion, with a stand-in for the converter. tests/real has the converter itself."""

import json

import numpy as np
import pytest

from inference.errors import BadRequest
from ortsite.hub import conversion, plans
from tests.support import models
from tests.support.converter import LocalRepository, answers, embedder, encoded, installed


@pytest.fixture
def convert(tmp_path, monkeypatch):
    monkeypatch.setattr("os.sync", lambda: None)
    environment = installed(tmp_path)

    def convert(files, **more):
        repository = LocalRepository(tmp_path, files, **more)
        return conversion.convert(repository, plans.for_model(repository, None), environment)

    return convert


def test_a_commit_is_converted_once(convert, capsys):
    kept = convert(embedder())
    assert (kept / "model.onnx").read_bytes() == models.words()["model.onnx"]
    assert "on the shapes 1x2, 2x3" in capsys.readouterr().err
    failing = embedder({"problem.txt": b"it ran again"})
    assert convert(failing) == kept
    with pytest.raises(BadRequest, match="it ran again"):
        convert(failing, commit="2" * 40)


def test_the_converter_is_offline_and_gets_no_code_and_no_secret(convert, tmp_path, monkeypatch):
    for name in ("HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"):
        monkeypatch.setenv(name, "sesame")
    convert(embedder())
    seen = json.loads((tmp_path / "convert.log").read_text())
    assert seen["files"] == ["config.json", "model.safetensors", "vocab.txt"]
    assert "sesame" not in seen["variables"].values()
    assert seen["variables"]["HF_HUB_OFFLINE"] == "1"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (embedder({"answers/1.npz": answers([[3], [4]], 0.01)}), "shape 2x1 by 0.01"),
        (embedder({"answers/1.npz": answers([[3]], np.nan)}), "by nan"),
        (embedder(shape=("N", 2)), "the export fails on the shape 2x3"),
        (embedder({"answers/tokens.json": encoded({"a": [2]})}), "the original on 'a'"),
        (embedder({"export/tokenizer.json": b"{}"}), "cannot be read"),
        (embedder({"export/model.onnx": b"no"}), "cannot load the model"),
        (embedder({"problem.txt": b"it lacks\x1b[2Jweights"}), "it lacks [2Jweights. The conv"),
        (embedder({"crash": b""}), "lack of memory"),
        (embedder() | {"model.safetensors": b"no zip"}, "did not start"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_fails_or_differs_is_refused_and_not_kept(convert, tmp_path, files, words):
    with pytest.raises(BadRequest) as refusal:
        convert(files)
    assert words in str(refusal.value)
    assert not list(tmp_path.glob("exports/*"))
    assert not (tmp_path / "work").exists()


def test_rounding_and_the_padding_s_rows_may_differ(convert):
    change = np.float32([[[1e-5], [7]]])
    assert convert(embedder({"answers/1.npz": answers([[3, 0]], change, mask=[[1, 0]])})).exists()
