"""A blank is refused where the answer would mean nothing, and nowhere else."""

import json

import numpy as np
import onnx
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from inference.codecs.sessions import SessionsExchange
from inference.engine.load_check.inspection import read_signature
from inference.engine.onnx.runner import Runner
from inference.engine.onnx.runtime import open_session
from inference.errors import BadRequest
from inference.schema.options import Options
from inference.schema.signature import Signature
from tests.support import models
from tests.support.models import INT64, build, node, tensor

FEATURES = np.random.default_rng(0).random((30, 4), np.float32)
CLASSES = np.arange(30) % 3
ROWS = [[0.5, 0.5, 0.5, 0.5], [0.4711, None, 0.5, None]]


def exported(*steps, features=FEATURES, only=None):
    model = to_onnx(make_pipeline(*steps).fit(features, CLASSES), features[:1])
    if only is not None:
        kept = [onnx.ValueInfoProto.FromString(model.graph.output[only].SerializeToString())]
        del model.graph.output[:]
        model.graph.output.extend(kept)
    return model.SerializeToString()


def answer(content, body, names=None):
    session = open_session(content, Options(), None, 1)
    read = read_signature(session, onnx.load_from_string(content))
    signature = Signature.from_json(json.loads(json.dumps(read.to_json())))
    tensors = SessionsExchange(signature, json.dumps(body).encode()).tensors
    return Runner(session, signature).run(tensors, names or signature.output_names)


@pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::FutureWarning"
)
@pytest.mark.parametrize("only", [None, 0], ids=["every output", "the first alone"])
@pytest.mark.parametrize(
    "estimator",
    [
        *(LogisticRegression(), SVC(), GaussianNB(), KNeighborsClassifier(), KMeans(3)),
        *(LinearRegression(), MLPRegressor(max_iter=2)),
    ],
    ids=str,
)
def test_a_model_with_no_imputer_refuses_a_blank_row(estimator, only):
    content = exported(StandardScaler(), estimator, only=only)
    assert len(answer(content, {"X": ROWS[:1]})[0]) == 1
    with pytest.raises(BadRequest, match="row 1, input 'X', columns 1, 3: expected a n") as error:
        answer(content, {"X": ROWS})
    assert "4711" not in str(error.value)
    assert "columns 1, 3" in error.value.without_values


@pytest.mark.parametrize(
    "steps",
    [
        (SimpleImputer(), StandardScaler(), LogisticRegression()),
        (StandardScaler(), SimpleImputer(), LinearRegression()),
        (StandardScaler(), RandomForestClassifier(3, random_state=0)),
        (RandomForestRegressor(3, random_state=0),),
    ],
    ids=str,
)
def test_a_model_that_handles_blanks_answers(steps):
    content = exported(*steps)
    expected = open_session(content, Options(), None, 1).run(None, {"X": np.float32(ROWS)})[0]
    assert answer(content, {"X": ROWS})[0].tolist() == expected.tolist()


def test_only_the_columns_that_are_used_and_not_imputed_need_values():
    columns = make_column_transformer((SimpleImputer(), [1]), (StandardScaler(), [0, 2]))
    content = exported(columns, LogisticRegression(), only=0)
    assert len(answer(content, {"X": ROWS})[0]) == 2
    with pytest.raises(BadRequest, match="row 2, input 'X', column 2:"):
        answer(content, {"X": [*ROWS, [1, None, None, None]]})


@pytest.mark.parametrize("width", [4, 8])
def test_a_table_s_blank_columns_are_named(width):
    names = list("abcdefgh")[:width]
    frame = pd.DataFrame(np.tile(FEATURES, 2)[:, :width], columns=names)
    columns = make_column_transformer((StandardScaler(), names))
    content = exported(columns, LogisticRegression(), features=frame)
    rows = [dict(zip(names, row + [1] * 4, strict=False)) for row in ROWS]
    assert len(answer(content, rows[:1])[0]) == 1
    with pytest.raises(BadRequest, match="row 1, columns 'b', 'd':"):
        answer(content, rows)


def scorer(*first):
    """Ranks the columns of `features`, which the nodes make from x."""
    nodes = [node("MatMul", "features w", "scores"), node("ArgMax", "scores", "label", axis=1)]
    outputs = [tensor("label", ["N", 1], INT64), tensor("scores", ["N", 2])]
    constants = {"w": np.eye(2, dtype=np.float32), "zero": np.float32(0)}
    return build([*first, *nodes], [tensor("x", ["N", 2])], outputs, **constants)


@pytest.mark.parametrize("names", [None, ["label"], ["scores"]])
@pytest.mark.parametrize("count", [1, 100, 5000])
def test_past_an_operator_that_is_not_listed_the_answer_is_checked(names, count):
    with pytest.raises(BadRequest, match=f"row {count}, input 'x', column 0:"):
        answer(scorer(node("Sin", "x", "features")), {"x": [[1, 2]] * count + [[None, 2]]}, names)


@pytest.mark.parametrize("names", [None, ["label"]])
def test_a_label_is_refused_if_its_scores_are_nan_for_another_reason(names):
    content = scorer(node("Sqrt", "x", "features"))
    outputs = answer(content, {"x": [[1, 4]]}, names)
    assert (len(outputs), outputs[0].tolist()) == (1 if names else 2, [[1]])
    with pytest.raises(BadRequest, match=r"row 1: the model's scores \('scores'\) are NaN"):
        answer(content, {"x": [[1, 4], [-1, 4]]}, names)


def test_so_is_one_whose_scores_are_a_zipmap():
    content = exported(StandardScaler(), LogisticRegression())
    with pytest.raises(BadRequest, match="row 1: the model's scores"):
        answer(content, {"X": [ROWS[0], ["Infinity", "-Infinity", 0, 0]]}, ["output_label"])


def test_a_graph_that_fills_its_own_blanks_answers():
    content = scorer(node("IsNaN", "x", "blank"), node("Where", "blank zero x", "features"))
    assert answer(content, {"x": [[None, 2]]})[1].tolist() == [[0, 2]]


def test_a_blank_passes_where_it_spoils_only_its_own_place():
    assert np.isnan(answer(models.times(2), {"x": [None]})[0]).all()
    ports = [[tensor(name, ["N", "T", 1])] for name in "xy"]
    steps = build([node("MatMul", "x w", "y")], *ports, w=np.float32([[2]]))
    np.testing.assert_equal(answer(steps, {"x": [[[1], [None]]]})[0], [[[2], [np.nan]]])


def test_a_quantised_model_does_not_turn_a_blank_into_a_number():
    nodes = [
        node("DynamicQuantizeLinear", "x", "bytes scale zero"),
        node("MatMulInteger", "bytes w zero", "y"),
    ]
    outputs = [tensor("y", ["N", 1], onnx.TensorProto.INT32)]
    content = build(nodes, [tensor("x", ["N", 2])], outputs, w=np.uint8([[1], [1]]))
    assert answer(content, {"x": [[0, 1]]})[0].tolist() == [[255]]
    with pytest.raises(BadRequest, match="row 0, input 'x', column 0:"):
        answer(content, {"x": [[None, 1]]})
