"""What a version's files say about text, and which of their keys have an effect."""

import json

import pytest

from inference.schema.signature import Port
from tests.support import models
from tests.tasks.versions import HIDDEN, IDS, MEAN, OWN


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
        "config_sentence_transformers.json": {"prompts": {"query": "q "}, "author": "x"},
        "tokenizer_config.json": {"split_special_tokens": True, "pad_token": "?", "a\0": 1},
    }
    assert text(files)["ignored"] == [
        "sentence_xlnet_config.json",
        "config_sentence_transformers.json: author",
        "modules.json: Transformer.kwargs",
        "modules.json: the code of custom.Transformer",
        "1_Pooling/config.json: dropout",
        "tokenizer_config.json: split_special_tokens",
        "tokenizer_config.json: a\\x00",
    ]


@pytest.mark.parametrize(("place", "name"), [(1, "own.Pooling"), (2, "own.Normalize")])
def test_our_module_does_not_stand_in_for_one_with_other_code(text, place, name):
    files = models.sentence_files("mean", "Normalize")
    modules = json.loads(files["modules.json"])
    modules[place]["type"] = name
    files["modules.json"] = modules
    assert repr(name) in text(files)["problem"]
    with_own_vector = HIDDEN | {"sentence_embedding": ("N", 4)}
    assert text(files, with_own_vector)["output"] == "sentence_embedding"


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
