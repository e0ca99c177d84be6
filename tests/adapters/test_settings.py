"""What a version's files and outputs say that it is, and which of their keys have an effect."""

import json
import time

import numpy as np
import pytest
from PIL import Image

from inference.errors import BadRequest
from inference.schema.element_types import BY_NAME
from inference.schema.signature import Port, Signature
from inference.tasks.files import Folder
from inference.tasks.image.exchange import Images
from inference.tasks.outputs import Target
from inference.tasks.table import detect
from inference.tasks.text.embeddings import Embeddings
from tests.support import models
from tests.support.samples import saved

IDS = Port("input_ids", BY_NAME["int64"], ("N", "S"))
PIXELS = Port("pixels", BY_NAME["float32"], ("N", 3, 8, 8))
HIDDEN = {"last_hidden_state": ("N", "S", 32)}
MEAN = {"pooling": "mean", "normalize": False}
OWN = "sentence_bert_config.json"
PICTURE = saved(Image.new("RGB", (8, 8)))


def signature(port, outputs):
    ports = {name: Port(name, BY_NAME["float32"], shape) for name, shape in outputs.items()}
    return Signature({port.name: port}, ports)


@pytest.fixture
def settings(tmp_path_factory):
    def settings(kind, port, outputs, files, stated):
        contents = {
            name: each if isinstance(each, bytes) else json.dumps(each).encode()
            for name, each in files.items()
        }
        root = models.write(tmp_path_factory.mktemp("version"), contents)
        folder = Folder(root, "model.onnx", files)
        return detect(folder, signature(port, outputs), {kind: stated})[kind] | {"root": root}

    return settings


@pytest.fixture
def text(settings):
    return lambda files, outputs=HIDDEN, **stated: settings(
        "text", IDS, outputs, models.words() | files, stated
    )


@pytest.fixture
def image(settings):
    return lambda outputs, files=None, **stated: settings(
        "image", PIXELS, outputs, files or {}, {"mean": [0], "std": [1], **stated}
    )


def config(architecture, **more):
    sizes = {"hidden_size": 32, "vocab_size": 99}
    return {"config.json": {"architectures": [architecture], **sizes, **more}}


def target(port, outputs, found):
    def kept(name, load):
        return load(found["root"] / name)

    ports, deadline = signature(port, outputs), time.monotonic() + 60
    return Target("m:1", ports, found, False, deadline, None, lambda name: (), kept)


@pytest.mark.parametrize(
    ("files", "outputs", "words"),
    [
        (config("BertForTokenClassification"), {"logits": ("N", "S", 9)}, "a NER model"),
        (config("BertForTokenClassification"), {"output_0": ("N", "S", 9)}, "a NER model"),
        (config("BertForTokenClassification", num_labels=32), {"y": ("N", "S", 32)}, "a NER model"),
        (config("BertForSequenceClassification"), {"logits": ("N", 1)}, "reranker"),
        (config("BertForMaskedLM"), {"logits": ("N", "S", 99)}, "'BertForMaskedLM'"),
        (config("BertForMaskedLM"), {"output_0": ("N", "S", 99)}, "a masked language model"),
        (
            config("GPT2LMHeadModel"),
            {"logits": ("N", "S", 99), "present.0.key": ("N", 2, "S", 16)},
            "a text generator",
        ),
        (
            config("BertForQuestionAnswering"),
            {"start_logits": ("N", "S"), "end_logits": ("N", "S")},
            "question-answering",
        ),
        ({}, {"logits": ("N", "S", 9)}, "a classifier or another head"),
    ],
)
def test_a_head_is_named_whatever_is_stated(text, files, outputs, words):
    for stated in ({}, MEAN, MEAN | {"pooling": "none"}, MEAN | {"output": min(outputs)}):
        problem = text(files, outputs, **stated)["problem"]
        assert words in problem
        assert "pooling" not in problem


@pytest.mark.parametrize("name", ["last_hidden_state", "output_0"])
@pytest.mark.parametrize("architecture", ["BertForMaskedLM", "BertForSequenceClassification"])
def test_an_export_of_hidden_states_embeds_whatever_its_checkpoint_was(text, name, architecture):
    assert text(config(architecture), {name: ("N", "S", 32)}, **MEAN)["output"] == name


def test_beside_hidden_states_the_logits_cannot_be_chosen(text):
    both = HIDDEN | {"logits": ("N", 1)}
    assert text({}, both, **MEAN)["output"] == "last_hidden_state"
    assert "'logits' has scores" in text({}, both, pooling="none", normalize=False)["problem"]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({OWN: {"modality_config": {"text": {}, "message": {}}}}, "modality_config with 'message'"),
        ({OWN: {"modality_config": {"image": {}}}}, "has no 'text'"),
        (
            {OWN: {"modality_config": {"text": {"method": "get_text_features"}}}},
            "get_text_features",
        ),
        ({OWN: {"modality_config": {"text": {"method_output_name": "pooler_output"}}}}, "pooler_"),
        ({OWN: {"transformer_task": "fill-mask"}}, "transformer_task: 'fill-mask'"),
        ({OWN: {"module_output_name": "scores"}}, "module_output_name: 'scores'"),
        ({"config_sentence_transformers.json": {"model_type": "CrossEncoder"}}, "'CrossEncoder'"),
        ({"2_Normalize/config.json": {"module_input_name": "token_embeddings"}}, "module_input"),
        (
            {"1_Pooling/config.json": {"pooling_mode_cls_token": True, "pooling_mode_min": True}},
            "'pooling_mode_min'",
        ),
    ],
)
def test_a_value_that_would_change_the_embeddings_is_refused_by_name(text, files, words):
    assert words in text(models.sentence_files("mean", "Normalize") | files, **MEAN)["problem"]


def test_the_values_that_the_library_saves_by_default_are_accepted(text):
    forward = {"method": "forward", "method_output_name": "last_hidden_state"}
    own = {"transformer_task": "feature-extraction", "module_output_name": "token_embeddings"}
    own |= {"modality_config": {"text": forward}, "max_seq_length": 9}
    found = text(models.sentence_files() | {OWN: own})
    assert (found["pooling"], found["max_tokens"], found["ignored"]) == ("mean", 9, [])


@pytest.mark.parametrize(
    "name", ["sentence_roberta_config.json", "0_Transformer/sentence_xlm-roberta_config.json"]
)
def test_the_library_s_older_names_are_read(text, name):
    files = {
        OWN: {},
        name: {"max_seq_length": 128},
        "config.json": {"max_position_embeddings": 512},
    }
    assert text(models.sentence_files() | files)["max_tokens"] == 128


def test_what_has_no_effect_on_text_is_listed(text):
    modules = json.loads(models.sentence_files()["modules.json"])
    modules[0] |= {"type": "custom.Transformer", "kwargs": ["task"]}
    files = {
        "modules.json": modules,
        "1_Pooling/config.json": {"pooling_mode": "cls", "dropout": 0.1},
        "sentence_xlnet_config.json": {"max_seq_length": 4},
        "config_sentence_transformers.json": {"prompts": {"query": "q ", "document": ""}},
        "tokenizer_config.json": {"split_special_tokens": True, "pad_token": "?", "a\0": 1},
    }
    assert text(files)["ignored"] == [
        "sentence_xlnet_config.json",
        "config_sentence_transformers.json: prompts.query",
        "modules.json: Transformer.kwargs",
        "modules.json: the code of custom.Transformer",
        "1_Pooling/config.json: dropout",
        "tokenizer_config.json: split_special_tokens",
        "tokenizer_config.json: a\\x00",
    ]


def test_a_stated_setting_that_the_model_overrides_is_listed(settings):
    fixed, pooled = Port("input_ids", IDS.element, ("N", 6)), {"sentence_embedding": ("N", 4)}
    files = models.words() | models.sentence_files("mean", "Normalize")
    found = settings("text", fixed, pooled, files, {"max_tokens": 7, "normalize": False})
    assert found["ignored"] == ["stated settings: max_tokens", "stated settings: normalize"]


def test_an_end_token_that_the_tokenizer_would_not_add_is_refused(text):
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    tokenizer = json.loads(models.words()["tokenizer.json"])
    tokenizer["added_tokens"] = [{"id": 26, "content": "z", "special": True, **flags}]
    asked = {"add_eos_token": True, "eos_token": {"content": "z"}}
    found = text({"tokenizer.json": tokenizer, "tokenizer_config.json": asked}, **MEAN)
    assert "add_eos_token" in found["problem"]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_text_s_embedding_must_be_finite(text, value):
    request = Embeddings(target(IDS, HIDDEN, text({}, **MEAN)), {"input": ["a", "b"]})
    with pytest.raises(BadRequest, match=r"input\[1\]: the model's embedding has NaN"):
        request.run(lambda tensors, names: [np.float32([[[1, 1]], [[1, value]]])])


@pytest.mark.parametrize(
    ("outputs", "files", "stated", "embedding"),
    [
        ({"last_hidden_state": ("N", 5, 32), "pooler_output": ("N", 32)}, {}, {}, "pooler_output"),
        ({"pooler_output": ("N", 32), "image_embeds": ("N", 16)}, {}, {}, "image_embeds"),
        ({"last_hidden_state": ("N", 5, 32)}, {}, {}, "last_hidden_state"),
        ({"pooler_output": ("N", 32, 1, 1)}, {}, {"output": "pooler_output"}, "pooler_output"),
        ({"y": ("N", 16)}, config("CLIPVisionModelWithProjection", projection_dim=16), {}, "y"),
        ({"y": ("N", "D")}, config("Dinov2Model"), {}, "y"),
        ({"y": ("N", 32)}, config("ViTForImageClassification"), {}, "y"),
        ({"y": ("N", 16)}, {"config.json": {"num_classes": 0}}, {}, "y"),
        ({"y": ("N", 16)}, {}, {"embedding": "y"}, "y"),
    ],
)
def test_an_embedder_has_no_top_classes(image, outputs, files, stated, embedding):
    found = image(outputs, files, **stated)
    assert (found["output"], found["embedding"]) == (None, embedding)
    with pytest.raises(BadRequest, match="dimensions are not classes"):
        Images(target(PIXELS, outputs, found), [PICTURE], 1, 100)


@pytest.mark.parametrize(
    ("outputs", "files"),
    [
        ({"y": ("N", 3)}, {}),
        ({"y": ("N", 3), "features": ("N", 32)}, {}),
        ({"y": ("N", 3)}, config("ViTForImageClassification")),
        ({"logits": ("N", "C")}, config("ViTModel")),
        ({"y": ("N", 3)}, config("ViTModel")),
        ({"features": ("N", 3)}, {"labels.txt": b"a\nb\nc"}),
    ],
)
def test_a_classifier_is_no_embedder_even_without_labels(image, outputs, files):
    found = image(outputs, files)
    assert (found["output"], found["embedding"]) == (next(iter(outputs)), None)


def test_what_has_no_effect_on_images_is_listed(image):
    files = {"preprocessor_config.json": {"image_processor_type": "DetrImageProcessor"}}
    files["processor_config.json"] = {"image_processor": {"size": 4}}
    found = image({"embedding": ("N", 4)}, files, height=8, resample="bicubic", scores="softmax")
    assert found["ignored"] == [*files, "stated settings: scores"]


def test_an_image_s_scores_and_embedding_must_be_numbers(image):
    outputs = {"logits": ("N", 2)}
    stored_earlier = {key: each for key, each in image(outputs).items() if key != "embedding"}
    ranking = Images(target(PIXELS, outputs, stored_earlier), [PICTURE] * 2, 1, 100)
    assert ranking.predictions(np.float32([[0, 1], [1, -np.inf]]))[1][0]["index"] == 0
    for value in (np.nan, np.inf):
        with pytest.raises(BadRequest, match="image 1: its scores have NaN"):
            ranking.predictions(np.float32([[0, 1], [1, value]]))
    outputs = {"embedding": ("N", 2)}
    embedding = Images(target(PIXELS, outputs, image(outputs)), [PICTURE], None, 100)
    with pytest.raises(BadRequest, match="image 0: the model's embedding has NaN"):
        embedding.run(lambda tensors, names: [np.float32([[1, np.nan]])])
