"""Which prompt a request gets. In these models, an embedding is the mean of its letters' places."""

import json

import pytest

from tests.support import models
from tests.support.clients import ok, refused
from tests.support.text import embed, state, vectors, words

CONFIG = "config_sentence_transformers.json"


def prompted(api, prompts, default=None, **pooling):
    files = {
        CONFIG: json.dumps({"prompts": prompts, "default_prompt_name": default}),
        "1_Pooling/config.json": json.dumps({"pooling_mode": "mean", **pooling}),
    }
    return words(api, models.sentence_files(), files)


@pytest.fixture(scope="module")
def name(api):
    prompts = {"query": "c ", "document": "", "passage": "e ", "title": "g "}
    return prompted(api, prompts, "title")


@pytest.mark.parametrize(
    ("fields", "mean", "ignored"),
    [
        ({}, 4, None),
        ({"prompt_name": "query"}, 2, None),
        ({"prompt_name": "document"}, 1, None),
        ({"input_type": "query"}, 2, None),
        ({"input_type": "search_query"}, 2, None),
        ({"input_type": "document"}, 3, None),
        ({"input_type": "search_document"}, 3, None),
        ({"input_type": "title"}, 4, None),
        ({"input_type": "clustering"}, 4, "input_type"),
    ],
)
def test_a_request_chooses_its_prompt(api, name, fields, mean, ignored):
    reply = embed(api, name, "a", **fields)
    assert (vectors(reply), reply.headers.get("X-Ignored")) == ([[mean, 1]], ignored)


@pytest.mark.parametrize(
    ("fields", "word"),
    [
        ({"prompt_name": "qurey"}, "did you mean 'query'"),
        ({"input_type": "question"}, "input_type: expected one of 'query'"),
        ({"prompt_name": "query", "input_type": "query"}, "send only one"),
    ],
)
def test_a_prompt_that_the_version_lacks_is_refused(api, name, fields, word):
    refused(embed(api, name, "a", **fields), 400, word)


def test_prompts_are_stated_where_the_files_have_none(api):
    name = words(api, models.sentence_files())
    refused(embed(api, name, "a", prompt_name="query"), 400, "state `prompts`")
    assert embed(api, name, "a", input_type="query").headers["X-Ignored"] == "input_type"
    refused(state(api, name, default_prompt="query"), 400, "default_prompt", "no prompt 'query'")
    refused(state(api, name, prompts={"query": "\0"}), 400, "prompts['query']")
    ok(state(api, name, prompts={"query": "c\nb "}))
    assert vectors(embed(api, name, "a", input_type="query")) == [[2, 1]]
    assert vectors(embed(api, name, "a", input_type="document")) == [[1, 1]]


def test_stated_prompts_join_and_override_those_of_the_files(api):
    name = prompted(api, {"query": "c ", "passage": "e "}, "passage")
    ok(state(api, name, prompts={"query": "g "}, default_prompt="query"))
    assert vectors(embed(api, name, "a")) == [[4, 1]]
    assert vectors(embed(api, name, "a", prompt_name="passage")) == [[3, 1]]


def test_a_prompt_may_be_left_out_of_the_pooling_and_still_counts(api):
    name = prompted(api, {"query": "z z "}, "query", include_prompt=False)
    reply = embed(api, name, "a c")
    assert (vectors(reply), reply.json()["usage"]["total_tokens"]) == ([[2, 1]], 4)
    refused(embed(api, name, ["a", " "]), 400, "input[1] has no tokens after its prompt")
    cut = {"inputs": "a " * 9, "truncation_direction": "left"}
    refused(api.post(f"/models/{name}", json=cut), 400, "would lose its prompt")
    ok(state(api, name, include_prompt=True))
    assert vectors(embed(api, name, "a c")) == [[14, 1]]


def test_the_tokenizer_s_own_side_is_where_a_text_is_cut(api):
    left = {"tokenizer_config.json": b'{"truncation_side": "left"}'}
    name = words(api, models.sentence_files(), left)
    assert vectors(embed(api, name, "z " + "a " * 8, truncate=True)) == [[1, 1]]


def test_a_model_that_pools_and_normalises_by_itself_says_what_it_cannot_undo(api):
    pooled = models.build(
        [models.node("Cast", "input_ids", "sentence_embedding", to=models.FLOAT)],
        [models.tensor("input_ids", ["N", 2], models.INT64)],
        [models.tensor("sentence_embedding", ["N", 2])],
    )
    files = {
        "model.onnx": pooled,
        "1_Pooling/config.json": json.dumps({"pooling_mode": "mean", "include_prompt": False}),
        CONFIG: json.dumps({"prompts": {"query": "c "}}),
    }
    name = words(api, models.sentence_files("mean", "Normalize"), files)
    refused(embed(api, name, "d", prompt_name="query"), 400, "include_prompt is false")
    refused(api.post(f"/models/{name}/embed_all", json={"inputs": "c d"}), 424, "pools by itself")
    reply = api.post(f"/models/{name}/embed", json={"inputs": "c d", "normalize": False})
    assert reply.headers["X-Ignored"] == "normalize"
