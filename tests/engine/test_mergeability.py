import numpy as np
import pytest

from tests.support import models, needs
from tests.support.models import build, node, tensor


def rows(*nodes, **constants):
    return build(nodes, [tensor("x", ["N", 4])], [tensor("y", ["N", 4])], 18, **constants)


OBSTACLES = {
    "a mean over the batch": (
        rows(node("ReduceMean", "x axes", "mean"), node("Sub", "x mean", "y"), axes=[0]),
        "reduces over the batch axis",
    ),
    # Made-up inputs never reach the threshold, so comparing answers could not find this one.
    "scaling only above a threshold": (
        rows(
            node("ReduceMax", "x", "top"),
            node("Max", "top big", "scale"),
            node("Div", "x scale", "y"),
            big=np.float32(1000),
        ),
        "reduces over the batch axis",
    ),
    "softmax down the rows": (rows(node("Softmax", "x", "y", axis=0)), "normalises"),
    "a running sum": (rows(node("CumSum", "x axis", "y"), axis=0), "accumulates"),
    "random numbers": (rows(node("RandomUniformLike", "x", "y")), "random"),
    "dynamic quantisation": (
        rows(node("DynamicQuantizeLinear", "x", "q s z"), node("DequantizeLinear", "q s z", "y")),
        "dynamically quantised",
    ),
    "dividing by the number of rows": (
        rows(node("Size", "x", "n"), node("Cast", "n", "f", to=1), node("Div", "x f", "y")),
        "other answers",
    ),
    "a fixed first axis": (models.times(2, [1, 4]), "no dynamic first axis"),
}


@pytest.mark.parametrize(("content", "reason"), OBSTACLES.values(), ids=OBSTACLES)
def test_a_model_that_mixes_rows_is_not_merged(trials, make_spec, content, reason):
    assert reason in trials.run(make_spec(content, max_batch_size=8)).unmerged_because


@pytest.mark.parametrize(
    "content",
    [
        lambda: rows(node("Softmax", "x", "y")),
        models.scikit_learn_default,
        lambda: needs.minilm().read_bytes(),
    ],
    ids=["softmax", "scikit-learn", "MiniLM"],
)
def test_a_model_that_keeps_rows_apart_is_merged(trials, make_spec, content):
    assert trials.run(make_spec(content(), max_batch_size=8)).unmerged_because == ""
