"""In these models, `p` is B-PER, `q` is I-PER, `l` is B-LOC, `m` is I-LOC and `x` is MISC."""

import numpy as np
import pytest

from tests.support import heads
from tests.support.clients import ok, refused
from tests.support.heads import call, state


@pytest.fixture(scope="module")
def name(api):
    return heads.serve(api, heads.tagger())


def found(api, name, text, **parameters):
    return [
        (each.get("entity_group") or each["entity"], text[each["start"] : each["end"]])
        for each in ok(call(api, name, text, **parameters))
    ]


def test_an_entity_has_its_characters_after_emoji_and_accents(api, name):
    (entity,) = ok(call(api, name, "👩‍👧 o\u0301 é Ṕq q."))
    expected = {"entity_group": "PER", "word": "pq q", "start": 9, "end": 13}
    assert entity == expected | {"score": pytest.approx(0.9674, abs=1e-4)}


def test_a_beginning_or_another_type_starts_a_new_entity(api, name):
    expected = [("PER", "p q"), ("PER", "p"), ("LOC", "m"), ("MISC", "x x")]
    assert found(api, name, "p q p m o x x") == expected


def test_each_strategy_has_its_own_way_with_a_word(api):
    rows = {"a": [0, 3, 0, 0, 0, 0], "##b": [0, 0, 0, 0, 4, 0], "##c": [0, 0, 0, 0, 0, 3.5]}
    name = heads.serve(api, heads.tagger(rows))
    for strategy, expected in {
        "none": [("B-PER", "a"), ("I-LOC", "b"), ("MISC", "c"), ("MISC", "c")],
        "simple": [("PER", "a"), ("LOC", "b"), ("MISC", "cc")],
        "first": [("PER", "abcc")],
        "max": [("LOC", "abcc")],
        "average": [("MISC", "abcc")],
    }.items():
        assert found(api, name, "abcc", aggregation_strategy=strategy) == expected


def test_ignored_labels_replace_the_default(api, name):
    assert found(api, name, "p o l", ignore_labels=["PER"]) == [("O", "o"), ("LOC", "l")]
    assert len(found(api, name, "p o l", ignore_labels=[])) == 3


def test_an_unknown_word_is_given_as_the_text_has_it(api, name):
    assert ok(call(api, name, "O 😀 東", ignore_labels=[]))[0]["word"] == "o 😀 東"


def test_an_array_gets_an_array_for_each_text(api, name):
    assert list(map(len, ok(call(api, name, ["p", "", "l p"])))) == [1, 0, 2]
    assert ok(call(api, name, "")) == []


@pytest.mark.parametrize("stride", [None, 2, 9])
def test_a_long_text_is_read_to_its_end_and_each_entity_is_found_once(api, name, stride):
    text = "o o o p q q o " * 40
    assert found(api, name, text, stride=stride) == [("PER", "p q q")] * 40
    tokens = ok(call(api, name, text, stride=stride, aggregation_strategy="none"))
    assert [each["index"] for each in tokens] == [7 * n + at for n in range(40) for at in (4, 5, 6)]


def test_a_version_may_have_other_defaults(api):
    name = heads.serve(api, heads.tagger())
    refused(state(api, name, "entities", stride=10), 400, "less than the 10 tokens")
    ok(state(api, name, "entities", aggregation_strategy="first", ignore_labels=["LOC"]))
    assert found(api, name, "pl l") == [("PER", "pl")]
    assert found(api, name, "pl", aggregation_strategy="simple") == [("PER", "p")]


@pytest.mark.parametrize(
    ("inputs", "parameters", "words"),
    [
        (["a" * 500_001] * 2, {}, "1000002 characters, over the limit of 1000000"),
        ("a " * 2100, {"stride": 9}, "more than 2048 windows"),
        ("a", {"stride": 10}, "stride: expected less than the 10 tokens"),
        ([["a", "b"]], {}, "inputs[0]: expected a string"),
        ("a", {"aggregation_strategy": "frist"}, "did you mean 'first'"),
        ("a", {"ignore_labels": "O"}, "ignore_labels: expected an array"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_is_told_what_is_wrong(api, name, inputs, parameters, words):
    refused(call(api, name, inputs, **parameters), 400, words)


def test_scores_that_mean_nothing_are_refused(api):
    name = heads.serve(api, heads.tagger({"n": [np.nan] * 6}))
    refused(call(api, name, ["a", "a n"]), 400, "inputs[1]", "NaN")


def test_windows_from_the_end_are_refused_by_name(api):
    name = heads.serve(api, heads.tagger(), tokenizer_config={"truncation_side": "left"})
    refused(call(api, name, "p"), 400, "truncation_side")
