"""When two of a task's answers count as the same."""

import math

import numpy as np
import pytest
from hypothesis import strategies as st

from inference.errors import BadRequest
from inference.schema.answers import SIDES, TaskAnswer, check_form, compare_answers, why_not_close
from tests.support.properties import for_all

given = TaskAnswer.given


def ranked(**scores):
    return [{"label": label, "score": score} for label, score in scores.items()]


def best(count, **scores):
    return TaskAnswer(ranked(**scores)[:count], ranked(**scores))


def thing(label, score, left=10, size=50):
    corners = left, 10, left + size, 10 + size
    return {"label": label, "score": score, "box": dict(zip(SIDES, corners, strict=True))}


def detected(*things):
    return TaskAnswer(list(things), list(things), threshold=0.5)


def entity(group, start, score=0.9):
    return {"entity_group": group, "start": start, "end": start + 4, "score": score}


CAT, DOG = thing("cat", 0.9), thing("dog", 0.8, 200)


@pytest.mark.parametrize(
    ("expected", "got"),
    [
        (ranked(a=0.7, b=0.3), best(2, a=0.7009, b=0.2991)),
        (ranked(a=0.5001, b=0.4999), best(2, b=0.5002, a=0.4998)),
        (ranked(a=2.01e-5, b=2e-5), best(2, b=2.01e-5, a=2e-5)),
        (ranked(a=1, b=0.9999999), best(2, b=1, a=0.9999999)),
        (ranked(a=0.6, b=0.2001), best(2, a=0.6, c=0.2002, b=0.1998)),
        ([{"label": "a"}, {"label": "b"}], best(2, a=0.9, b=0.1)),
        ([CAT, DOG], detected(thing("cat", 0.9, 11), DOG)),
        ([thing("cat", 0.9, size=0)], detected(thing("cat", 0.9, 11, size=0))),
        ([CAT, thing("cat", 0.8999, 14)], detected(thing("cat", 0.9, 14), thing("cat", 0.8999))),
        ([CAT, thing("dog", 0.5004)], detected(CAT)),
        ([CAT], detected(CAT, thing("dog", 0.5004))),
        ([[], [entity("PER", 0)]], given([[], [entity("PER", 0)]])),
        ([CAT], TaskAnswer([CAT], [DOG, CAT])),
        ([[0.5, 1]], given(np.float32([[0.5005, 1]]))),
    ],
)
def test_rounding_and_near_ties_pass(expected, got):
    assert why_not_close(expected, got, 1e-3) == ""


@pytest.mark.parametrize(
    ("expected", "got", "words"),
    [
        (ranked(a=0.7), best(1, a=0.702), "(label 'a') has the score 0.702, and not 0.7"),
        # The names of two classes have changed places, so the best score is as it was.
        (ranked(a=0.9), best(1, b=0.9, a=0.1), "has the score 0.1, and not 0.9"),
        (ranked(a=0.9), best(1, A=0.9, b=0.1), "(label 'a') is missing, and there is (label 'A')"),
        (ranked(a=0.3), best(1, b=0.4, a=0.3), "(label 'b') comes before (label 'a')"),
        ([{"label": "a"}, {"label": "b"}], best(2, b=0.9, a=0.1), "comes before"),
        (ranked(a=4e-5, b=1e-5), best(2, b=4e-5, a=1e-5), "comes before"),
        (ranked(a=0.9999, b=0.9995), best(2, b=0.9999, a=0.9995), "comes before"),
        ([{"label": "a"}], best(1, b=0.9, a=0.1), "comes before"),
        (ranked(a=0.7, b=0.3), best(1, a=0.7, b=0.3), "(label 'b') is missing"),
        (ranked(a=0.7), best(2, a=0.7, b=0.3), "(label 'b') is not expected"),
        (ranked(a=0.7), best(1, a="NaN"), "has the score nan"),
        ([CAT], detected(thing("cat", 0.9, 12)), "is 2 pixels away"),
        ([CAT, thing("dog", 0.502)], detected(CAT), "'dog', box [10, 10, 60, 60]) is missing"),
        ([CAT], detected(CAT, CAT), "is not expected"),
        ([], detected(CAT), "is not expected"),
        ([[], [entity("PER", 0)]], given([[], [entity("PER", 1)]]), "in [1], (entity_group 'PER'"),
        ([[entity("PER", 0)]], given([[entity("PER", 0)], []]), "a shape differs"),
        ([[0.5, 1]], given([[0.502, 1]]), "numbers differ by up to 0.002"),
        ([0.5, 1], given([0.5, 1, 0]), "a shape differs"),
        ([0.5, 1], best(2, a=0.5, b=1), "a shape differs"),
        ({"y": [1]}, given({"z": [1]}), "a shape differs"),
    ],
)
def test_any_other_difference_is_named(expected, got, words):
    assert words in why_not_close(expected, got, 1e-3)


@pytest.mark.parametrize(
    ("expected", "got", "agreeing", "largest"),
    [
        (best(2, a=0.9, b=0.1), best(2, a=0.6, b=0.4), 1, 0.3),
        (best(1, a=0.9, b=0.1), best(1, b=0.6, a=0.4), 0, 0.5),
        (best(1, a=0.9), best(1, A=0.9), 0, 0.9),
        (detected(CAT, DOG), detected(thing("dog", 0.9, 201), thing("cat", 0.7)), 1, 0.2),
        (detected(CAT), detected(thing("cat", 0.9, 100)), 0, 0.4),
        (detected(CAT), detected(CAT, DOG), 0, 0.3),
        (detected(), detected(), 1, 0),
        (detected(thing("cat", 0.9, size=42)), detected(thing("cat", 0.9, 20, 42)), 1, 1 / 3),
        (given([entity("PER", 0)]), given([entity("PER", 0), entity("LOC", 9, 0.6)]), 0, 0.6),
    ],
)
def test_a_row_agrees_on_its_best_item_or_on_all_that_is_found(expected, got, agreeing, largest):
    found = compare_answers(expected, got)
    assert (found.rows, found.agreeing) == (1, agreeing)
    assert found.largest == pytest.approx(largest)


def test_an_embedding_has_a_cosine_and_no_label():
    found = compare_answers(given(np.float32([[1, 0], [0, 1]])), given([[1, 0], [1, 1]]))
    assert (found.rows, found.largest, found.cosine) == (0, 1, pytest.approx(math.sqrt(0.5)))


@for_all(
    st.lists(st.tuples(st.integers(0, 30), st.floats(-0.99, 0.99)), min_size=1, max_size=12),
    st.integers(1, 12),
)
def test_scores_that_move_within_the_tolerance_pass_whatever_their_order(moves, count):
    def answer(scores):
        return best(count, **dict(sorted(scores.items(), key=lambda pair: -pair[1])))

    before = answer({f"c{at}": score for at, (score, _) in enumerate(moves)})
    after = {f"c{at}": score + move for at, (score, move) in enumerate(moves)}
    assert why_not_close(before.value, answer(after), tolerance=1) == ""
    after[before.value[0]["label"]] += 2
    assert why_not_close(before.value, answer(after), tolerance=1)


@pytest.mark.parametrize(
    ("expected", "model", "words"),
    [
        (ranked(a=1), [ranked(a=1)], r"outputs\[0\]: expected an array"),
        ([{"lable": "a"}], ranked(a=1), "did you mean 'label'"),
        ([{}], ranked(a=1), "not empty"),
        ([{"label": ["a"]}], ranked(a=1), "expected a string"),
        (ranked(a="high"), ranked(a=1), "a finite number"),
        (ranked(a=math.nan), [], "a finite number"),
        ([{"label": "a", "box": {"xmin": 1}}], [], "needs all of"),
        ([[1, 2], 3], [[1, 2]], "expected an array"),
    ],
)
def test_a_right_answer_must_have_the_task_s_form(expected, model, words):
    with pytest.raises(BadRequest, match=words):
        check_form(expected, model, "outputs")


KEYS = st.sampled_from(["label", "score", "box", "start", *SIDES])
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 99) | st.floats() | st.text("ab", max_size=1),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@for_all(ANY_JSON, st.sampled_from([[], [CAT], [ranked(a=1)], [[], [CAT]], [[0.5]], {"y": [1]}]))
def test_whatever_has_the_form_can_be_compared_with_any_answer(expected, model):
    try:
        check_form(expected, model, "outputs")
    except BadRequest:
        return
    assert why_not_close(expected, given(expected), 0) == ""
    for got in (given(model), detected(CAT), given([[entity("PER", 0)]]), given([1.0])):
        if not why_not_close(expected, got, 0):
            found = compare_answers(given(expected), got)
            assert found.agreeing == found.rows
