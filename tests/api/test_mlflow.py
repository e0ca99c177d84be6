"""MLflow's scoring protocol. tests/real/test_mlflow.py compares it with MLflow's own server."""

import json

import pytest

from inference.codecs.table_files import bodies
from tests.codecs.json.test_pieces import in_pieces
from tests.support import models
from tests.support.clients import Api, ok
from tests.support.models import build, node, tensor
from tests.support.table_files import PARQUET, parquet
from tests.support.tables import ANSWER, NAMES, ROW, mlmodel, named, saved, weighted

TENSOR_SPEC = {"type": "tensor", "tensor-spec": {"dtype": "float32", "shape": [-1, 3]}}
RECORDS, TENSORS = [{"y": ANSWER}], {"y": [[ANSWER]]}
SPLIT = {"columns": [*ROW], "data": [[*ROW.values()]], "index": [7]}
TWO_INPUTS = build(
    [node("Add", "a b", "y")],
    [tensor("a", ["N", 2, 2]), tensor("b", ["N", 1, 1])],
    [tensor("y", ["N", 2, 2])],
)
MODELS = {
    "columns": saved(weighted(), mlmodel(NAMES)),
    "tensors": saved(weighted(), mlmodel([TENSOR_SPEC])),
    "metadata": named(),
    "bare": weighted(),
    "two inputs": TWO_INPUTS,
    "two outputs": models.two_outputs(),
    "classifier": models.classifier(0, 1000),
    "vector": models.times(0.1),
    "free": models.identity(shape=["N", "K"]),
}


@pytest.fixture(scope="module")
def invoke(api):
    names = {kind: api.serve(content) for kind, content in MODELS.items()}
    return lambda kind, body: api.post(f"/models/{names[kind]}/invocations", content=dumped(body))


def dumped(body):
    return body if isinstance(body, str) else json.dumps(body)


def failed(reply, status, code, *words):
    assert reply.status_code == status, reply.text
    assert reply.json().keys() == {"error_code", "message"}
    assert reply.json()["error_code"] == code
    assert all(word in reply.json()["message"] for word in words), reply.text


SQUARE, SUM = [[1, 2], [3, 4]], [[11, 12], [13, 14]]
ANSWERS = [
    ("columns", {"dataframe_split": SPLIT}, RECORDS),
    ("columns", {"dataframe_records": [ROW, ROW]}, RECORDS * 2),
    ("columns", {"dataframe_records": []}, []),
    ("columns", {"instances": [ROW]}, RECORDS),
    ("columns", {"inputs": [ROW]}, RECORDS),
    ("columns", {"inputs": ROW}, RECORDS),
    ("columns", {"inputs": {name: [cell] for name, cell in ROW.items()}}, RECORDS),
    ("columns", {"inputs": [[1, 2, 3]]}, RECORDS),
    ("metadata", {"instances": [ROW]}, RECORDS),
    ("metadata", {"instances": [{"X": [1, 2, 3]}]}, TENSORS),
    ("tensors", {"dataframe_split": {"data": [[1, 2, 3]]}}, TENSORS),
    ("tensors", {"instances": [[1, 2, 3]]}, TENSORS),
    ("bare", {"inputs": {"X": [[1, 2, 3]]}}, TENSORS),
    ("bare", {"dataframe_split": {"columns": [0, 1, 2], "data": [[1, 2, 3]]}}, RECORDS),
    ("bare", {"dataframe_records": [[1, 2, 3]]}, RECORDS),
    ("bare", {"dataframe_records": [{"0": 1, "2": 3, "1": 2}]}, RECORDS),
    ("two inputs", {"instances": [{"a": SQUARE, "b": [[10]]}]}, {"y": [SUM]}),
    (
        "two inputs",
        {"dataframe_split": {"columns": ["b", "a"], "data": [[10, [1, 2, 3, 4]]]}},
        [{"y": cell} for cell in (11, 12, 13, 14)],
    ),
    (
        "two outputs",
        {"dataframe_records": [[1, 2]]},
        [{"negative": -1, "double": 2}, {"negative": -2, "double": 4}],
    ),
    (
        "classifier",
        {"dataframe_records": [{"x": 1}, {"x": -1}]},
        [{"label": 1, "scores": [0, 1]}, {"label": 0, "scores": [1, 0]}],
    ),
    ("vector", {"inputs": 1}, {"y": [0.10000000149011612]}),
    ("vector", {"dataframe_records": [{"x": None}]}, [{"y": "NaN"}]),
]


@pytest.mark.parametrize(("kind", "body", "predictions"), ANSWERS)
def test_each_form_gets_mlflow_s_form_of_reply(invoke, kind, body, predictions):
    assert ok(invoke(kind, body)) == {"predictions": predictions}


REFUSALS = [
    ("columns", [ROW], "exactly one of 'dataframe_split'"),
    ("columns", {"inputs": ROW, "instances": [ROW]}, "it has 'instances', 'inputs'"),
    ("columns", '{"inputs": [[1, 2, 3]], "inputs": [[1, 2, 3]]}', "more than once"),
    ("columns", "{", "JSON"),
    ("columns", {"dataframe_records": ROW}, "dataframe_records: expected an array"),
    ("columns", {"dataframe_records": [ROW, [1, 2, 3]]}, "row 1 has no column names"),
    ("columns", {"dataframe_split": {"columns": NAMES}}, "data: expected an array"),
    ("columns", {"dataframe_split": SPLIT | {"columns": [*"abc"]}}, "missing columns: 'age'"),
    ("columns", {"dataframe_split": SPLIT | {"data": [[1, 2]]}}, "row 0: expected an array of 3"),
    ("columns", {"instances": [{"Age": 1, "calls": 3, "monthly spend": 2}]}, "has 'Age'"),
    ("columns", {"instances": [ROW | {"calls": None}]}, "row 0, column 'calls'"),
    ("bare", {"dataframe_split": SPLIT}, "its columns have no names"),
    ("bare", {"dataframe_records": [ROW]}, '{"table": {"columns": [...]}}'),
    ("tensors", {"dataframe_records": [ROW]}, "MLmodel does not name"),
    ("bare", {"dataframe_split": {"columns": [2, 1, 0], "data": [[3, 2, 1]]}}, "no names"),
    ("bare", {"instances": [1, 2, 3]}, "float32[-1,3]"),
    ("two inputs", {"inputs": [SQUARE]}, "must be named; they are 'a', 'b'"),
    ("two inputs", {"instances": [{"a": SQUARE, "b": 1}, {"a": SQUARE}]}, "row 1: missing input"),
    ("two inputs", {"instances": [{"a": [1, 2, 3], "b": 1}]}, "input 'a'"),
]


@pytest.mark.parametrize(("kind", "body", "words"), REFUSALS)
def test_a_refusal_has_mlflow_s_form_and_names_the_cause(invoke, kind, body, words):
    failed(invoke(kind, body), 400, "BAD_REQUEST", words)


def test_a_csv_file_goes_by_name_and_for_a_bare_matrix_only_by_pandas_numbers(api):
    def send(content, text):
        url = f"/models/{api.serve(content)}/invocations"
        return api.post(url, content=text, headers={"Content-Type": "text/csv"})

    by_name = "calls,age,monthly spend\n3,1,2\n"
    assert ok(send(named(), by_name)) == {"predictions": RECORDS}
    assert ok(send(weighted(), ",0,1,2\n7,1,2,3\n")) == {"predictions": RECORDS}
    failed(send(weighted(), by_name), 400, "BAD_REQUEST", "its columns have no names")


def test_parquet_goes_to_a_bare_matrix_only_by_pandas_numbers(api):
    url = f"/models/{api.serve(weighted())}/invocations"

    def send(names):
        content = parquet({name: [int(name, 36) + 1] for name in names})
        return api.post(url, content=content, headers={"Content-Type": PARQUET})

    assert ok(send("201")) == {"predictions": RECORDS}
    failed(send("0123"), 400, "BAD_REQUEST", "more numbered columns")
    failed(send("abc"), 400, "BAD_REQUEST", "its columns have no names")
    bodies.fork_server.stop()


def test_params_have_no_effect_and_are_reported(invoke):
    reply = invoke("columns", {"inputs": [ROW | {"id": 1}], "params": {"t": 1}})
    assert ok(reply) == {"predictions": RECORDS}
    assert reply.headers["X-Ignored"] == "id,params"


@in_pieces(64)
def test_a_body_that_is_read_in_pieces_means_the_same(invoke):
    for kind, body, predictions in ANSWERS:
        assert ok(invoke(kind, body)) == {"predictions": predictions}
    for kind, body, words in REFUSALS:
        failed(invoke(kind, body), 400, "BAD_REQUEST", words)
    rows = [ROW | {"age": at} for at in range(300)]
    expected = [{"y": ANSWER - 1 + at} for at in range(300)]
    assert ok(invoke("columns", {"instances": rows})) == {"predictions": expected}
    ragged = [{"x": [1] * 16}, {"x": [1] * 15}]
    failed(invoke("free", {"instances": ragged}), 400, "BAD_REQUEST", "row 1")


def test_a_long_reply_keeps_its_rows_in_order(invoke):
    rows = [[at, 0, 0] for at in range(10_000)]
    predictions = ok(invoke("bare", {"dataframe_split": {"data": rows}}))["predictions"]
    assert predictions == [{"y": at} for at in range(10_000)]


def test_keys_and_names_are_checked_with_mlflow_s_codes(api, site):
    name, body = api.serve(named()), {"inputs": ROW}
    assert ok(api.post(f"/models/{name}:1/invocations", json=body)) == {"predictions": RECORDS}
    failed(api.post(f"/models/{name}:2/invocations", json=body), 404, "RESOURCE_DOES_NOT_EXIST")
    failed(Api(site.url).post(f"/models/{name}/invocations", json=body), 401, "UNAUTHENTICATED")
    reader = Api(site.url, site.new_key("read"))
    failed(reader.post(f"/models/{name}/invocations", json=body), 403, "PERMISSION_DENIED")


def test_ping_needs_no_key_and_version_does(api, site):
    name = api.serve(named())
    assert Api(site.url).get(f"/models/{name}/ping").status_code == 200
    failed(api.get("/models/unknown/ping"), 404, "RESOURCE_DOES_NOT_EXIST")
    assert api.get(f"/models/{name}/version").text.startswith("3.")
    failed(Api(site.url).get(f"/models/{name}/version"), 401, "UNAUTHENTICATED")
