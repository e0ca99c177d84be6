"""In these models, an `a` adds 1 to the logit and a `z` takes 1 away, tenfold in the document."""

import math

import pytest

from tests.support import heads, models
from tests.support.clients import ok, refused
from tests.support.heads import call

IDENTITY = "torch.nn.modules.linear.Identity"


@pytest.fixture(scope="module")
def name(api):
    return heads.serve(api, heads.reranker())


def rerank(api, name, documents, query="q", route="/v2/rerank", **fields):
    return api.post(route, json={"model": name, "query": query, "documents": documents, **fields})


def logits(api, name, documents, query="q", **fields):
    results = ok(rerank(api, name, documents, query, raw_scores=True, **fields))["results"]
    by_index = {each["index"]: round(each["relevance_score"], 3) for each in results}
    return [by_index[at] for at in range(len(documents))]


def test_the_best_come_first_with_their_sigmoids_and_ties_keep_their_order(api, name):
    reply = ok(rerank(api, name, ["z", "b", "", "b"], top_n=3))
    assert [each["index"] for each in reply["results"]] == [1, 3, 2]
    assert reply["results"][0] == {
        "index": 1,
        "relevance_score": pytest.approx(1 / (1 + 1 / math.e)),
    }
    assert (reply["model"], reply["usage"]) == (f"{name}:1", {"total_tokens": 19})


def test_scores_whose_sigmoids_are_equal_are_still_in_order(api, name):
    results = ok(rerank(api, name, ["a a a a a", "a a a a a a"]))["results"]
    assert [(each["index"], each["relevance_score"]) for each in results] == [(1, 1), (0, 1)]


def test_the_document_is_the_second_segment_unless_the_files_say_that_there_is_none(api, name):
    assert logits(api, name, ["a"], "z") == [9]
    one_kind = heads.serve(api, heads.reranker(type_vocab_size=1))
    names = {"model_input_names": ["input_ids", "attention_mask"]}
    unmarked = heads.serve(api, heads.reranker(), tokenizer_config=names)
    assert logits(api, one_kind, ["a"], "z") == logits(api, unmarked, ["a"], "z") == [0]


def test_the_longer_text_of_a_pair_is_cut(api, name):
    """There is room for 9 tokens."""
    assert logits(api, name, ["a " * 20, "a"], "z z") == [68, 8]
    assert logits(api, name, ["a a"], "z " * 20) == [13]
    assert logits(api, name, ["a " * 7, "a " * 9], "z " * 8) == [35, 46]
    assert logits(api, name, ["a " * 4000, "a " * 6000], "z " * 5000) == [35, 46]
    assert logits(api, name, ["a a a"], max_tokens_per_doc=2) == [20]
    refused(rerank(api, name, ["a", "a " * 9], truncate=False), 400, "documents[1]", "12 tokens")
    refused(rerank(api, name, ["a " * 9], truncation=False), 400, "documents[0]")


def test_the_files_may_have_texts_cut_at_their_start(api):
    name = heads.serve(api, heads.reranker(), tokenizer_config={"truncation_side": "left"})
    assert logits(api, name, ["z " * 5000 + "a " * 8]) == [80]


def test_documents_may_be_objects_and_come_back_in_the_first_version(api, name):
    documents = [{"text": "z", "title": "a a"}, "b"]
    results = ok(rerank(api, name, documents, route="/v1/rerank"))["results"]
    assert [each["document"] for each in results] == [{"text": "b"}, {"text": "z"}]
    bare = ok(rerank(api, name, documents, route="/v1/rerank", return_documents=False))
    assert "document" not in bare["results"][0]
    assert logits(api, name, documents[:1], rank_fields=["title"]) == [20]
    assert logits(api, name, [{"x": "a", "y": "b"}], rank_fields=["x", "y"]) == [11]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"documents": []}, "documents: expected 1 to 2048"),
        ({"documents": ["a"] * 2049}, "got 2049"),
        ({"documents": "a"}, "documents: expected an array"),
        ({"documents": ["a", 1]}, "documents[1]: expected a string"),
        ({"documents": [{"image": "a"}]}, "documents[0] has no field 'text'"),
        ({"documents": [{"text": None}]}, "documents[0].text: expected a string"),
        ({"query": ["a"]}, "query: expected a string"),
        ({"top_n": 0}, "top_n: expected an integer from 1"),
        ({"top_k": 1}, "did you mean 'top_n'"),
    ],
)
def test_a_bad_request_is_told_what_is_wrong(api, name, fields, words):
    refused(rerank(api, name, **{"documents": ["a"], **fields}), 400, words)


def test_a_field_without_effect_is_reported(api, name):
    assert (
        rerank(api, name, ["a"], max_chunks_per_doc=3).headers["X-Ignored"] == "max_chunks_per_doc"
    )


def test_another_kind_of_model_says_what_it_is(api):
    refused(rerank(api, heads.serve(api, heads.tagger()), ["a"]), 400, "an entity tagger")
    refused(rerank(api, heads.serve(api, heads.moods()), ["a"]), 400, "a text classifier")
    refused(rerank(api, api.serve(models.times(2)), ["a"]), 400, "tokenizer.json")


def test_the_model_s_own_address_takes_a_query_a_source_sentence_or_pairs(api, name):
    ranking = {"query": "q", "texts": ["z", "b"]}
    reply = call(api, name, ranking, raw_scores=True, return_documents=True, top_n=1)
    assert ok(reply) == [{"index": 1, "score": 1, "text": "b"}]
    similar = {"source_sentence": "q", "sentences": ["z", "b"]}
    assert ok(call(api, name, similar, raw_scores=True)) == [-10, 1]
    pair = {"text": "q", "text_pair": "q"}
    assert ok(call(api, name, pair)) == [[{"label": "LABEL_0", "score": 0.5}]]
    refused(call(api, name, ranking, top_k=1), 400, "parameters.top_k", "top_n")
    refused(call(api, name, pair, top_n=1), 400, "parameters.top_n", "top_k")
    refused(call(api, name, {"query": "q"}), 400, "`texts`")


@pytest.mark.parametrize(
    ("config", "more"),
    [
        ({"sbert_ce_default_activation_function": IDENTITY}, {}),
        ({"sentence_transformers": {"activation_fn": IDENTITY}}, {}),
        ({}, {"config_sentence_transformers": {"activation_fn": IDENTITY}}),
    ],
)
def test_a_saved_activation_holds_except_where_the_protocol_promises_a_sigmoid(api, config, more):
    name = heads.serve(api, heads.reranker(**config), **more)
    assert ok(call(api, name, {"query": "q", "texts": ["q"]}))[0]["score"] == 0
    assert ok(rerank(api, name, ["q"]))["results"][0]["relevance_score"] == 0.5


@pytest.mark.parametrize(
    ("more", "word"),
    [
        ({"config_sentence_transformers": {"activation_fn": "torch.nn.Tanh"}}, "Tanh"),
        ({"config_sentence_transformers": {"default_prompt_name": "q"}}, "default_prompt_name"),
        ({"modules": [{"type": "a.Transformer"}, {"type": "a.Dense"}]}, "Dense"),
        ({"sentence_bert_config": {"do_lower_case": True}}, "do_lower_case"),
        ({"sentence_bert_config": {"modality_config": {"message": {}}}}, "modality_config"),
    ],
)
def test_a_setting_that_is_not_implemented_is_refused_by_name(api, more, word):
    refused(rerank(api, heads.serve(api, heads.reranker(), **more), ["a"]), 400, word)
