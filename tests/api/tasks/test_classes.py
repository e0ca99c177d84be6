"""In these models, a `g` adds 1 to the logit of "glad", and a `c` to that of "cross"."""

import math

import numpy as np
import pytest

from tests.support import heads
from tests.support.clients import ok, refused
from tests.support.heads import call, state


@pytest.fixture(scope="module")
def name(api):
    return heads.serve(api, heads.moods())


def scores(reply):
    return [{each["label"]: round(each["score"], 4) for each in row} for row in ok(reply)]


def test_every_label_comes_best_first_unless_top_k_cuts_them(api, name):
    (row,) = scores(call(api, name, "g g c"))
    assert row == {"glad": 0.6652, "cross": 0.2447, "calm": 0.09}
    assert [*row] == ["glad", "cross", "calm"]
    best = scores(call(api, name, ["c", "g"], top_k=1, function_to_apply="none"))
    assert best == [{"cross": 1}, {"glad": 1}]
    assert len(ok(call(api, name, "", top_k=9))[0]) == 3


def test_a_pair_has_two_segments_and_two_strings_alone_are_two_texts(api, name):
    pairs = [["c", "g"], {"text": "g", "text_pair": "c"}, {"text": "g"}]
    raw = {"top_k": 1, "function_to_apply": "none"}
    assert scores(call(api, name, pairs, **raw)) == [{"glad": 10}, {"cross": 10}, {"glad": 1}]
    assert scores(call(api, name, pairs[1], **raw)) == [{"cross": 10}]
    assert len(ok(call(api, name, pairs[0]))) == 2


def test_an_empty_text_pair_adds_no_separator(api):
    name = heads.serve(api, heads.classifier({"[SEP]": [1, 0]}, ["x", "y"]))
    reply = call(api, name, {"text": "a", "text_pair": ""}, function_to_apply="none")
    assert scores(reply) == [{"x": 1, "y": 0}]


@pytest.mark.parametrize(
    ("problem", "expected"),
    [
        ("single_label_classification", math.e / (math.e + 2)),
        ("multi_label_classification", 1 / (1 + 1 / math.e)),
        ("regression", 1),
    ],
)
def test_the_problem_type_chooses_the_function(api, problem, expected):
    name = heads.serve(api, heads.moods(problem_type=problem))
    assert ok(call(api, name, "g"))[0][0] == {"label": "glad", "score": pytest.approx(expected)}


def test_a_long_text_is_refused_unless_the_request_or_the_version_has_it_cut(api):
    name, long = heads.serve(api, heads.moods(problem_type="regression")), "g " * 11
    refused(call(api, name, ["g", long]), 400, "inputs[1]", "12 tokens", "truncate")
    assert scores(call(api, name, long, truncation=True, top_k=1)) == [{"glad": 10}]
    ok(state(api, name, "classes", truncate=True, max_tokens=5))
    assert scores(call(api, name, long, top_k=1)) == [{"glad": 3}]
    refused(call(api, name, long, truncate=False), 400, "5 tokens")


def test_where_the_files_are_silent_the_settings_must_be_stated(api):
    files = heads.moods()
    del files["config.json"]
    name = heads.serve(api, files)
    refused(call(api, name, "g"), 400)
    refused(state(api, name, "classes", activation="sigmoid"), 400, "`max_tokens`")
    refused(state(api, name, "classes", max_tokens=9), 400, "`activation`")
    enough = {"activation": "none", "max_tokens": 9}
    refused(state(api, name, "classes", labels=["a"], **enough), 400, "1 labels", "3 classes")
    ok(state(api, name, "classes", **enough))
    assert scores(call(api, name, "g", top_k=1)) == [{"LABEL_2": 1}]
    ok(state(api, name, "classes", labels=["x", "y", "<z>"], **enough))
    assert scores(call(api, name, "g", top_k=1)) == [{"<z>": 1}]
    refused(state(api, name, "rerank", **enough), 400, "a reranker")


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (heads.moods(id2label={"0": "a", "1": "b"}), "'config.json' has 2 labels"),
        (heads.moods(id2label={"1": "a", "2": "b", "3": "c"}), "from 0 up"),
        (heads.moods(id2label={"0": "a", "1": "b", "2": "\0"}), "NUL"),
        (heads.moods(output="probabilities"), "state `activation`"),
    ],
)
def test_files_that_would_give_wrong_answers_are_refused(api, files, words):
    refused(call(api, heads.serve(api, files), "g"), 400, words)


def test_a_model_that_counts_its_positions_from_two_takes_two_tokens_fewer(api):
    name = heads.serve(api, heads.moods(model_type="roberta"))
    refused(call(api, name, "g " * 9), 400, "10 tokens")


def test_scores_that_mean_nothing_are_refused(api):
    name = heads.serve(api, heads.classifier({"n": [np.nan, 0]}, ["x", "y"]))
    refused(call(api, name, ["a", "n"]), 400, "inputs[1]", "NaN")


@pytest.mark.parametrize(
    ("inputs", "parameters", "words"),
    [
        (7, {}, "inputs: expected a string"),
        ([], {}, "1 to 2048"),
        (["a"] * 2049, {}, "got 2049"),
        ([["a", "b", "c"]], {}, "inputs[0]: expected a string, two strings"),
        ([["a", 1]], {}, "inputs[0][1]"),
        ({"text": "a", "pair": "b"}, {}, "text_pair"),
        ("a", {"top_k": 0}, "top_k"),
        ("a", {"function_to_apply": "sofmax"}, "did you mean 'softmax'"),
    ],
)
def test_a_bad_request_is_told_what_is_wrong(api, name, inputs, parameters, words):
    refused(call(api, name, inputs, **parameters), 400, words)
