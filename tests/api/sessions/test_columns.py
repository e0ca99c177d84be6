"""Rows by name, for a model that takes one matrix."""

import json

import numpy as np
import pytest

from tests.support import models
from tests.support.clients import EXECUTE, new_name, ok, refused
from tests.support.models import build, node, tensor
from tests.support.registry import Model
from tests.support.tables import ANSWER, NAMES, ROW, mlmodel, named, saved, weighted

TENSOR_SPEC = {"type": "tensor", "tensor-spec": {"dtype": "float32", "shape": [-1, 3]}}


def version(api, name):
    return ok(api.get(f"/api/models/{name}/versions/1"))


def state(api, name, columns, label="1"):
    table = None if columns is None else {"columns": columns}
    return api.patch(f"/api/models/{name}/versions/{label}", json={"table": table})


@pytest.fixture(scope="module")
def name(api):
    return api.serve(named())


SOURCES = {
    "MLmodel": saved(weighted(), mlmodel(NAMES)),
    "JSON": named(),
    "Python's list": weighted(metadata=str(NAMES)),
    "commas": weighted(metadata=", ".join(NAMES)),
    "both": saved(named(), mlmodel(NAMES)),
    "metadata beside a tensor signature": saved(named(), mlmodel([TENSOR_SPEC])),
}


@pytest.mark.parametrize("source", SOURCES)
def test_the_names_come_from_the_version_s_files(api, source):
    name = api.serve(SOURCES[source])
    assert version(api, name)["adapters"]["table"]["columns"] == NAMES
    assert ok(api.run(name, ROW)) == {"y": [[ANSWER]]}


FORMS = {
    "one row": ROW,
    "records": [ROW | {"note": "not a column"}],
    "split": {"columns": [*ROW], "data": [[*ROW.values()]]},
    "MLflow's": {"dataframe_records": [ROW]},
    "columns": {name: [cell] for name, cell in ROW.items()},
    "the matrix": {"X": [[1, 2, 3]]},
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_answer_also_over_tcp(api, tcp, name, form):
    assert ok(api.run(name, FORMS[form])) == {"y": [[ANSWER]]}
    reply = tcp.call(EXECUTE, model=name, version="1", data=FORMS[form])
    assert reply == (EXECUTE, {"y": [[ANSWER]]})


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"Age": 1, "monthly spend": 2, "calls": 3}, ["missing column: 'age'", "has 'Age'"]),
        ([ROW, {"age": 1, "monthly_spend": 2, "calls": 3}], ["row 1", "has 'monthly_spend'"]),
        ({"columns": ["age", "calls"], "data": []}, ["missing column: 'monthly spend'"]),
        ({"age": [1], "call": [3], "monthly spend": [2]}, ["'calls'", "has 'call'"]),
        ({"age": [1], "calls": [3, 4], "monthly spend": [2]}, ["'calls': expected 1 values"]),
        ({"age": [[1, 2]], "calls": [3], "monthly spend": [2]}, ["'age': expected an array with"]),
        ([ROW, ROW | {"calls": "three"}], ["row 1, column 'calls': expected a number"]),
        ([ROW, ROW | {"monthly spend": None}], ["row 1, column 'monthly spend'", "a blank"]),
        ({"X": [[1, None, 3]]}, ["row 0, input 'X', column 1", "a blank"]),
    ],
)
def test_a_refusal_names_the_column(api, name, body, words):
    refused(api.run(name, body), 400, *words)


@pytest.mark.parametrize("matrix", ["age", "data"])
def test_the_matrix_s_own_name_misleads_no_reading(api, matrix):
    name = api.serve(named(matrix=matrix))
    thrice = {column: [cell] * 3 for column, cell in ROW.items()}
    assert ok(api.run(name, thrice)) == {"y": [[ANSWER]] * 3}
    for body in (ROW, FORMS["split"], {matrix: [[1, 2, 3]]}):
        assert ok(api.run(name, body)) == {"y": [[ANSWER]]}


def test_stated_names_win_and_can_be_taken_back(api):
    name = api.serve(named())
    ok(state(api, name, ["a", "b", "c"]))
    assert ok(api.run(name, {"c": 3, "a": 1, "b": 2})) == {"y": [[ANSWER]]}
    refused(api.run(name, ROW), 400, "missing columns: 'a'")
    ok(state(api, name, None))
    assert ok(api.run(name, ROW)) == {"y": [[ANSWER]]}


def test_a_model_with_no_names_has_no_settings_and_says_how_to_give_them(api):
    name = api.serve(weighted())
    assert version(api, name)["adapters"] == {}
    refused(api.run(name, [ROW]), 400, "--table")


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        (["a", "b"], "has 3 columns ('X' is float32[-1,3]), and the names are for 2"),
        (["a", "b", "a"], "'a' is named more than once"),
        (["a", " ", "c"], "column 1 has an empty name"),
        (["a", "b\n", "c"], "one line of text"),
        ("a,b,c", "an array"),
    ],
)
def test_names_that_do_not_fit_are_refused(api, name, columns, words):
    refused(state(api, name, columns), 400, words)
    assert version(api, name)["stated"] == {}


def test_stated_names_are_shared_among_several_inputs_in_order(api):
    inputs = [tensor("pair", ["N", 2]), tensor("account_age", ["N", 1])]
    joined = [node("Concat", "pair account_age", "y", axis=1)]
    name = api.serve(build(joined, inputs, [tensor("y", ["N", 3])]))
    refused(state(api, name, ["account_age", "a", "b"]), 400, "in the order of the inputs")
    ok(state(api, name, ["a", "b", "account age"]))
    rows = [{"account age": 3, "b": 2, "a": 1}, {"a": 4, "b": 5, "account age": 6}]
    assert ok(api.run(name, rows)) == {"y": [[1, 2, 3], [4, 5, 6]]}


def test_the_names_settle_a_free_width_and_an_image_takes_none(api):
    name = api.serve(models.identity(shape=["N", "K"]))
    ok(state(api, name, ["a", "b"]))
    assert ok(api.run(name, {"b": True, "a": 5})) == {"y": [[5, 1]]}
    refused(state(api, api.serve(models.mean_colour()), ["a"]), 400, "[N, columns]")


PROBLEMS = {
    "are for 2": saved(weighted(), mlmodel(NAMES[:2])),
    "has the type 'string'": saved(
        weighted(), mlmodel([*NAMES[:2], {"type": "string", "name": "plan"}])
    ),
    "not those of the metadata's": saved(named(), mlmodel(NAMES[::-1])),
    "does not name": saved(weighted(), mlmodel([{"type": "long", "name": at} for at in range(3)])),
    "not valid YAML": saved(weighted(), "signature: [\n"),
    "nested over 32 deep": saved(weighted(), "[" * 100),
    "must hold a mapping": saved(weighted(), ""),
    "signature.inputs must be JSON": saved(weighted(), "signature: {inputs: [age]}"),
    "feature_names: columns: expected an array": weighted(metadata='["age", "calls'),
}


@pytest.mark.parametrize("problem", PROBLEMS)
def test_files_that_give_no_sure_names_leave_the_tensors_served_until_names_are_stated(
    api, problem
):
    name = api.serve(PROBLEMS[problem])
    assert problem in version(api, name)["adapters"]["table"]["problem"]
    refused(api.run(name, [ROW]), 400, "no names")
    assert ok(api.run(name, FORMS["the matrix"])) == {"y": [[ANSWER]]}
    ok(state(api, name, NAMES))
    assert ok(api.run(name, ROW)) == {"y": [[ANSWER]]}


def test_what_mlmodel_says_of_running_the_model_is_listed_as_ignored(api):
    options = {"onnx_session_options": {"intra_op_num_threads": 2}, "providers": ["Other"]}
    name = api.serve(saved(weighted(), mlmodel(NAMES, '[{"name": "t"}]', **options)))
    assert version(api, name)["ignored"] == [
        "MLmodel: onnx_session_options.intra_op_num_threads",
        "MLmodel: providers",
        "MLmodel: signature.params",
    ]


def test_an_mlflow_folder_of_another_flavour_says_what_to_do(api):
    folder = models.zipped({"MLmodel": mlmodel(NAMES), "model.pkl": "pickled"})
    refused(api.upload(new_name(), folder), 400, "mlflow.onnx.save_model")


@pytest.mark.parametrize(
    ("content", "difference"),
    [
        (named(NAMES[::-1]), "column 'age' was at 0 in input 'X', and is now at 2 in input 'X'"),
        (named([*NAMES[:2], "visits"]), "'calls' is gone; column 'visits' is now required"),
        (weighted(), "its columns have no names"),
    ],
    ids=["order", "name", "no names"],
)
def test_a_version_whose_columns_differ_fails_the_signature_check(api, content, difference):
    model = Model(api, named(), content)
    refused(model.move("2"), 409, "signature", difference)
    assert ok(model.move("2", override=["signature"]))["version"] == "2"


def test_a_version_may_gain_names_and_may_keep_them(api):
    model = Model(api, weighted(), named(), named(rows="M"))
    assert [ok(model.move(label))["version"] for label in "23"] == ["2", "3"]


def test_an_example_of_rows_goes_by_name_to_a_version_with_another_order(api):
    model = Model(api, named(), named(NAMES[::-1]))
    ok(model.example("first", inputs=[ROW]), 201)
    assert ok(model.move("2", override=["signature"]))["version"] == "2"


def test_a_table_too_large_to_parse_at_once_keeps_its_rows_and_columns(api, name):
    cells = np.random.default_rng(0).integers(0, 99, (120_000, 3))
    body = json.dumps([dict(zip(NAMES[::-1], row, strict=True)) for row in cells.tolist()])
    assert len(body) > 4 * 2**20
    assert np.array_equal(ok(api.run(name, body))["y"], cells @ [[10_000], [100], [1]])


@pytest.mark.parametrize(
    ("specs", "form"), [(NAMES, "records"), ([{"type": "tensor", "name": "X"}], "tensors")]
)
def test_a_signature_that_changes_the_form_of_mlflow_s_replies_fails_the_check(api, specs, form):
    model = Model(api, named(), saved(named(), mlmodel(specs)))
    refused(model.move("2"), 409, f"/invocations would answer with {form}, and not the form")
    assert ok(model.move("2", override=["signature"]))["version"] == "2"
