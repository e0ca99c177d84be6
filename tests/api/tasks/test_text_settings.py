"""A text model's settings come from its files, or are stated."""

import json

import numpy as np
import pytest

from tests.support import models
from tests.support.clients import ok, refused
from tests.support.text import embed, state, vectors, words


def test_files_that_disagree_on_case_are_refused(api):
    tokenizer = json.loads(models.words()["tokenizer.json"])
    flags = dict.fromkeys(("clean_text", "handle_chinese_chars", "lowercase"), True)
    tokenizer["normalizer"] = {"type": "BertNormalizer", "strip_accents": None, **flags}
    for is_lower in (True, False):
        config = {"tokenizer.json": tokenizer, "tokenizer_config.json": {"do_lower_case": is_lower}}
        files = {name: json.dumps(content) for name, content in config.items()}
        reply = embed(api, words(api, models.sentence_files(), files), "C")
        assert vectors(reply) == [[3, 1]] if is_lower else refused(reply, 400, "do_lower_case")


def test_a_model_that_pools_by_itself_takes_no_other_pooling(api):
    pooled = models.build(
        [models.node("Cast", "input_ids", "sentence_embedding", to=models.FLOAT)],
        [models.tensor("input_ids", ["N", 2], models.INT64)],
        [models.tensor("sentence_embedding", ["N", 2])],
    )
    name = words(api, models.sentence_files("mean", "Dense"), {"model.onnx": pooled})
    assert vectors(embed(api, name, "c d")) == [[3, 4]]
    refused(state(api, name, pooling="cls"), 400, "rank 3")


def test_without_the_files_pooling_must_be_stated(api):
    name = words(api)
    refused(embed(api, name, "a c"), 400, "'pooling', 'normalize'", "modules.json")
    assert name not in str(ok(api.get("/v1/models"))["data"])
    refused(state(api, name, pooling="mean"), 400, "'normalize'")
    refused(state(api, name, pooling="maen", normalize=False), 400, "did you mean 'mean'")
    refused(state(api, name, pooling="none", normalize=False), 400, "rank 2")
    ok(state(api, name, pooling="mean", normalize=False))
    assert vectors(embed(api, name, ["a c", "z", "b b b b f f f f"])) == [[2, 1], [26, 1], [4, 1]]


def test_the_files_prompt_and_lower_case_apply_and_dimensions_cut(api):
    prompts = {"default_prompt_name": "q", "prompts": {"q": "e "}}
    more = {
        "sentence_bert_config.json": b'\xef\xbb\xbf{"max_seq_length": 3, "do_lower_case": true}',
        "config_sentence_transformers.json": json.dumps(prompts),
    }
    name = words(api, models.sentence_files("max", "Normalize"), more)
    expected = [[5, 1] / np.hypot(5, 1), [7, 1] / np.hypot(7, 1)]
    found = vectors(embed(api, name, ["A", "A G Z"], truncate=True))
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    assert vectors(embed(api, name, "a", dimensions=1)) == [[1]]


@pytest.mark.parametrize(
    ("files", "word"),
    [
        (models.sentence_files("mean", "Dense"), "'Dense'"),
        (models.sentence_files(["mean", "max"]), "'mean', 'max'"),
        (models.sentence_files() | {"tokenizer.json": b"{}"}, "tokenizer.json: it cannot be read"),
        (models.sentence_files("mean", "LayerNorm"), "'LayerNorm'"),
        ({"sentence_bert_config.json": b'{"tokenizer_args": {"a": 1}}'}, "'tokenizer_args'"),
        ({"sentence_bert_config.json": b'{"modality_config": {"message": {}}}'}, "'message'"),
        ({"modules.json": b"[{"}, "'modules.json' is not valid JSON"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name_and_tensors_still_work(api, files, word):
    name = words(api, files)
    refused(embed(api, name, "a"), 400, word)
    refused(state(api, name, pooling="mean", normalize=True), 400, word)
    ok(api.run(name, {"input_ids": [[1]], "attention_mask": [[1]]}))


def test_a_ner_model_says_what_it_is_even_with_pooling_stated(api):
    tagger = models.build(
        [models.node("Gather", "table input_ids", "logits")],
        [models.tensor("input_ids", ["N", "S"], models.INT64)],
        [models.tensor("logits", ["N", "S", 9])],
        table=np.ones((27, 9), np.float32),
    )
    config = json.dumps({"architectures": ["BertForTokenClassification"]})
    name = words(api, {"model.onnx": tagger, "config.json": config})
    assert "pooling" not in refused(embed(api, name, "a"), 400, "an entity tagger", "/models/")
    refused(state(api, name, pooling="mean", normalize=True), 400, "NER")
