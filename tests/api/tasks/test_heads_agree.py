"""Rerankers, classifiers and taggers answer as transformers and sentence-transformers do."""

import re

import numpy as np
import pytest

from tests.support import head_samples as samples
from tests.support import heads
from tests.support.clients import ok

pytestmark = pytest.mark.slow

TOLERANCE = 1e-4
each_tokenizer = pytest.mark.parametrize("tokenizer", samples.TOKENIZERS)


def assert_alike(found, expected, about):
    def without_scores(items):
        return [{**each, "score": None} for each in items]

    assert without_scores(found) == without_scores(expected), about
    scores = ([each["score"] for each in items] for items in (found, expected))
    np.testing.assert_allclose(*scores, rtol=0, atol=TOLERANCE, err_msg=about)


def check_ranks(api, name, recorded, limit):
    for query, logits in zip(samples.queries(limit), recorded["rerank"], strict=True):
        documents = samples.documents(limit, query)
        body = {"model": name, "query": query, "documents": documents, "raw_scores": True}
        results = ok(api.post("/v2/rerank", json=body))["results"]
        expected = [logits[each["index"]] for each in results]
        assert sorted(each["index"] for each in results) == list(range(len(documents)))
        assert expected == sorted(logits, reverse=True)
        found = [each["relevance_score"] for each in results]
        np.testing.assert_allclose(found, expected, rtol=0, atol=TOLERANCE)


def check_classes(api, name, recorded, limit):
    items = [*samples.texts(limit), *samples.pairs(limit)]
    for function, every in recorded["classes"].items():
        chosen = None if function == "default" else function
        replies = ok(heads.call(api, name, items, function_to_apply=chosen, truncate=True))
        for item, found, expected in zip(items, replies, every, strict=True):
            assert_alike(found, expected, f"{function}: {item!r:.80}")


def check_entities(api, name, recorded, limit, words_differ=False):
    texts = samples.texts(limit)
    for strategy, every in recorded["entities"].items():
        replies = ok(heads.call(api, name, texts, aggregation_strategy=strategy))
        for text, found, expected in zip(texts, replies, every, strict=True):
            if expected is None:
                continue
            if words_differ and strategy in ("first", "average", "max"):
                found, expected = map(with_plain_words, (found, expected))
            assert_alike(found, expected, f"{strategy}: {text!r:.80}")


def with_plain_words(entities):
    """transformers decodes these twice, and so loses spaces, or characters of several bytes."""
    return [each | {"word": re.sub("[^!-~]", "", each["word"])} for each in entities]


@pytest.mark.parametrize("tokenizer", ["uncased", "bytes"])
def test_tiny_classifiers(api, tokenizer):
    name = heads.serve(api, heads.recorded_model(tokenizer, samples.MOODS, per_token=False))
    check_classes(api, name, samples.recorded()[tokenizer], samples.TINY_TOKENS)


@each_tokenizer
def test_tiny_rerankers(api, tokenizer):
    name = heads.serve(api, heads.recorded_model(tokenizer, ["LABEL_0"], per_token=False))
    check_ranks(api, name, samples.recorded()[tokenizer], samples.TINY_TOKENS)


@each_tokenizer
def test_tiny_taggers(api, tokenizer):
    name = heads.serve(api, heads.recorded_model(tokenizer, samples.TAGS, per_token=True))
    recorded = samples.recorded()[tokenizer]
    check_entities(api, name, recorded, samples.TINY_TOKENS, words_differ="cased" not in tokenizer)


def test_a_real_reranker(api, real_model):
    check_ranks(api, real_model("reranker"), samples.recorded()["real"], 512)


def test_a_real_classifier(api, real_model):
    check_classes(api, real_model("sst2"), samples.recorded()["real"], 512)


def test_a_real_tagger(api, real_model):
    check_entities(api, real_model("ner"), samples.recorded()["real"], 512)
