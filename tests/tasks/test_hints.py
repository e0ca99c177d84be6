"""An upload says what to do about a file that looks meant for a task, and will not work."""

import json

import pytest

from tests.support import detectors, heads, models, tables
from tests.support.clients import new_name, ok
from tests.support.images import PLAIN
from tests.tasks.test_table import SAMPLES

IMAGE = {"model.onnx": models.mean_colour(), "preprocessor_config.json": json.dumps(PLAIN)}
BARE_IMAGE = {"model.onnx": IMAGE["model.onnx"]}
TEXT = {"model.onnx": models.words()["model.onnx"]}
FOUR = "a\nb\nc\nd\n"
OF_TRITON = 'output { name: "logits" label_filename: "classes.txt" }'


def uploaded(api, files):
    return ok(api.upload(new_name(), models.zipped(files)), 201)


@pytest.mark.parametrize(
    ("files", "name", "advice"),
    [
        (IMAGE, "imagenet_classes.txt", "come from labels.txt"),
        (IMAGE, "coco.names", "come from labels.txt"),
        (IMAGE, "Labels.txt", "Name it labels.txt"),
        (IMAGE, "labels.txt.txt", "Name it labels.txt"),
        (IMAGE, "extra/labels.txt", "beside the model"),
        (BARE_IMAGE, "preprocessor_config (1).json", "Name it preprocessor_config.json"),
        (TEXT, "vocab.txt", "needs tokenizer.json"),
        (TEXT, "tokenizer/tokenizer.json", "Name it tokenizer.json"),
        ({"model.onnx": tables.weighted()}, "feature_names.json", "table settings"),
        ({"model.onnx": tables.weighted()}, "scaler.pkl", "export any step"),
    ],
)
def test_a_file_that_is_not_read_is_listed_with_what_to_do(api, files, name, advice):
    version = uploaded(api, files | {name: "{}"})
    (hint,) = version["hints"]
    assert hint.startswith(f"{name!r} is not read. ")
    assert advice in hint
    assert version["ignored"] == [name]


@pytest.mark.parametrize(
    "files",
    [
        IMAGE | {"labels.txt": FOUR},
        BARE_IMAGE | {"labels.txt": FOUR},
        BARE_IMAGE | {"classes.txt": FOUR, "config.pbtxt": OF_TRITON},
        IMAGE | {"config.json": json.dumps({"id2label": dict(enumerate("abcd"))})},
    ],
)
def test_four_labels_for_three_classes_are_said_at_once(api, files):
    (hint,) = uploaded(api, files)["hints"]
    assert "has 4 labels, and output 'logits' has 3 classes" in hint


@pytest.mark.parametrize(
    "files",
    [
        IMAGE | {"labels.txt": "a\nb\nc", "README.md": "", "LICENSE.txt": ""},
        SAMPLES["text"].files | {"vocab.txt": "", "special_tokens_map.json": "{}"},
        SAMPLES["image"].files | {"config.json": json.dumps({"id2label": {0: "a", 1: "b"}})},
        {"model.onnx": detectors.yolo(), "labels.txt": "a\nb\nc"},
        heads.moods(),
    ],
)
def test_files_that_are_as_they_should_be_get_no_hint(api, files):
    assert uploaded(api, files)["hints"] == []
