"""What is read and refused of a Dense module. test_minilm.py compares its results."""

import json

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save

from inference.operations.ingest.staging import staging
from inference.tasks.text.embedding.task import TEXT
from tests.support import models
from tests.support.sentence_samples import dense
from tests.tasks.versions import HIDDEN, IDS, Runs, target

CONFIG, WEIGHTS = "2_Dense/config.json", "2_Dense/model.safetensors"
FILES = models.sentence_files("mean", "Dense") | dense("2_Dense", 32, 4)


def configured(**changes):
    return {CONFIG: json.loads(FILES[CONFIG]) | changes}


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (configured(activation_function="torch.nn.Softsign"), "'torch.nn.Softsign' is not impl"),
        (configured(activation_function="mine.Tanh"), "'mine.Tanh' is not implemented"),
        (configured(module_input_name="token_embeddings"), "module_input_name"),
        (configured(in_features=None), "in_features: expected an integer"),
        (configured(out_features=5), "'linear.weight': [5, 32]"),
        (configured(bias=False), "linear.bias [4]"),
        (configured(use_residual=True), "residual.weight"),
        (dense("2_Dense", 16, 4), "takes vectors of 16 values, and would be given 32"),
        ({WEIGHTS: FILES[WEIGHTS][:-1]}, "cannot be read"),
        ({WEIGHTS: save({"linear.weight": np.ones((4, 32), np.int8)})}, "not of floats"),
        ({WEIGHTS: b"version https://git-lfs.github.com/spec/v1"}, "Git LFS pointer"),
        (models.sentence_files("mean", "Normalize", "Dense"), "in that order"),
    ],
)
def test_a_module_that_cannot_be_applied_is_refused_by_name(text, files, words):
    assert words in text(FILES | files)["problem"]


def test_pickled_weights_are_not_read(text):
    files = {name.replace("model.safetensors", "pytorch_model.bin"): FILES[name] for name in FILES}
    assert "pytorch_model.bin is, are never read" in text(files)["problem"]


def test_weights_may_be_bfloat16_and_the_activation_is_tanh_by_default(text):
    weights = save({"linear.weight": np.full((1, 32), 1 / 64, ml_dtypes.bfloat16)})
    config = {"in_features": 32, "out_features": 1, "bias": False, "dropout": 0.1}
    found = text(FILES | {CONFIG: config, WEIGHTS: weights})
    assert found["ignored"] == [f"{CONFIG}: dropout"]
    request = TEXT.decode(target(IDS, HIDDEN, text=found), {"input": ["a"]})
    runs = Runs(lambda tensors, names: [np.ones((1, 1, 32), np.float32)], found["root"])
    np.testing.assert_allclose(request.run(runs), [[[np.tanh(0.5)]]], rtol=1e-6)


def test_a_model_that_is_added_by_its_file_brings_its_modules(tmp_path):
    models.write(tmp_path, models.words() | FILES)
    with staging() as stage:
        stage.add_path(tmp_path / "model.onnx")
        assert CONFIG in stage
        assert WEIGHTS in stage
