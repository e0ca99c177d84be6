import json

import numpy as np
import pytest

from tests.support import models
from tests.support.clients import EXECUTE, ok, refused

ROW = {"age": 23, "plan": "basic", "calls": 3, "spend": 10.25}


FORMS = {
    "records": lambda frame: frame.to_json(orient="records"),
    "split": lambda frame: frame.to_json(orient="split"),
    "split, no index": lambda frame: frame.to_json(orient="split", index=False),
    "Python's NaN": lambda frame: json.dumps(frame.to_dict("records")),
    "as a string": lambda frame: json.dumps(frame.to_json(orient="records")),
    "MLflow's split": lambda frame: json.dumps({"dataframe_split": frame.to_dict("split")}),
    "MLflow's records": lambda frame: f'{{"dataframe_records": {FORMS["records"](frame)}}}',
    "tensors": lambda frame: json.dumps(frame.to_dict("list")),
}


@pytest.fixture(scope="module")
def name(api):
    return api.serve(models.churn()[0])


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gets_the_pipeline_s_own_answer(api, name, form):
    _, pipeline, frame = models.churn()
    shuffled = frame.assign(note="not an input")[["spend", "note", "calls", "age", "plan"]]
    reply = ok(api.run(name, FORMS[form](shuffled)))
    assert reply["label"] == pipeline.predict(frame).tolist()
    np.testing.assert_allclose(reply["probabilities"], pipeline.predict_proba(frame), atol=1e-5)


def test_one_row_is_a_table_of_one_also_over_tcp(api, tcp, name):
    expected = ok(api.run(name, {column: [[cell]] for column, cell in ROW.items()}))
    for body in (ROW, [ROW]):
        assert ok(api.run(name, body)) == expected
        assert tcp.call(EXECUTE, model=name, version="1", data=body) == (EXECUTE, expected)


def test_null_is_nan_and_no_rows_are_none(api):
    name = api.serve(models.times(2))
    assert ok(api.run(name, [{"x": None}, {"x": 0}, {"x": 1.5}])) == {"y": ["NaN", 0, 3]}
    assert ok(api.run(name, [])) == {"y": []}


def split(*rows, columns=tuple(ROW)):
    return {"columns": columns, "data": rows}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ([ROW, ROW | {"calls": None}], ["row 1, column 'calls'", "an integer", "null"]),
        ([ROW, ROW, ROW | {"spend": "7"}], ["row 2, column 'spend'", "the string '7'"]),
        ([ROW | {"age": 1e39}], ["row 0, column 'age'", "float32"]),
        ([ROW | {"age": [1], "spend": [1]}], ["row 0, column 'age'", "a single value"]),
        (ROW | {"plan": None}, ["row 0, column 'plan'", "a string"]),
        ([ROW, {"Age": 1, "plan": "basic"}], ["row 1", "'calls'", "'spend'", "has 'Age'"]),
        ({"ages": 1}, ["row 0", "missing columns", "has 'ages'"]),
        ([ROW, 7], ["row 1", "an object"]),
        ('[{"age": 1, "age": 2, "plan": "", "calls": 1, "spend": 1}]', ["row 0", "more than once"]),
        (split([1, "a", 2, 3], [1, "a", 2.5, 3]), ["row 1, column 'calls'", "2.5"]),
        (split([1, "a", 2, 3], [1, "a", 2]), ["row 1", "4 cells"]),
        (split([1, "a", 2], columns=["age", "plan", "calls"]), ["missing column: 'spend'"]),
        (split(columns=[*ROW, "age"]), ["'age' is given more than once"]),
        ({"calls": 1, "dataframe_records": [ROW]}, ["send one table"]),
        ({"instances": [ROW]}, ['orient="records"']),
        (ROW | {"plan": "gold"}, ["a category that the model was not fitted with"]),
        ({"dataframe_split": {"data": [[1]]}}, ["columns: expected an array"]),
    ],
)
def test_a_bad_table_is_told_the_row_and_column(api, name, body, words):
    refused(api.run(name, body), 400, *words)


@pytest.mark.parametrize(
    "options",
    [
        {},
        *({"orient": each} for each in ("index", "values", "table")),
        {"orient": "records", "lines": True},
    ],
)
def test_pandas_other_forms_are_told_one_that_works(api, name, options):
    refused(api.run(name, models.churn()[2].to_json(**options)), 400, 'orient="records"')


def test_inputs_with_the_names_of_a_table_s_parts_are_still_inputs(api):
    ports = [models.tensor(each) for each in ("columns", "data", "y")]
    name = api.serve(models.build([models.node("Sub", "data columns", "y")], ports[:2], ports[2:]))
    assert ok(api.run(name, {"columns": [1, 2], "data": [5, 7]})) == {"y": [4, 5]}
    assert ok(api.run(name, {"columns": 1, "data": 5})) == {"y": [4]}


def test_a_matrix_has_no_names_to_match_so_it_refuses_a_table(api):
    name = api.serve(models.two_outputs())
    for body in ([{"a": 1, "b": 2}], split([1, 2], columns=["a", "b"])):
        refused(api.run(name, body), 400, "'x': float32[-1,2]", "df.values.tolist()")
