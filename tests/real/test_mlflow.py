"""Folders that mlflow.onnx has saved get the same answers here as from MLflow's own server."""

import io
import json
import subprocess
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import httpx
import pandas as pd
import pytest

from benchmarks.mlflow_server import BIN, environment, mlflow_server
from benchmarks.servers import ortsite
from tests.support import needs
from tests.support.clients import Api, ok
from tests.support.models import tarred

pytestmark = pytest.mark.real

NAMES = ["sepal length", "sepal width", "petal length", "petal width"]
MATRIX = [[5.1, 3.5, 1.4, 0.2], [6.1, 2.8, 4.7, 1.2], [6.3, 3.3, 6.0, 2.5]]
FRAME = pd.DataFrame(MATRIX, columns=NAMES)
SHUFFLED = FRAME[NAMES[::-1]].assign(note="not a column")
SHUFFLED.loc[1, "petal length"] = None
MIXED = pd.DataFrame({"species": [2, 0], "width": [2.1, 0.3]})


def as_json(frame, orient):
    return json.loads(frame.to_json(orient=orient))


def as_parquet(frame):
    frame.to_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def forms_of(frame):
    records = as_json(frame, "records")
    return {
        "split": {"dataframe_split": as_json(frame, "split")},
        "records": {"dataframe_records": records},
        "params": {"dataframe_records": records, "params": {"unused": 1}},
        "CSV": frame.to_csv(index=False),
        "CSV with an index": frame.to_csv(),
        "Parquet": as_parquet(frame),
    }


def by_name(frame):
    return {
        "instances": {"instances": frame.to_dict("records")},
        "inputs as columns": {"inputs": frame.to_dict("list")},
        "inputs as records": {"inputs": frame.to_dict("records")},
    }


BY_POSITION = {
    "inputs": {"inputs": MATRIX},
    "instances": {"instances": MATRIX},
    "split with no columns": {"dataframe_split": {"data": MATRIX}},
    "split with numbers": {"dataframe_split": as_json(pd.DataFrame(MATRIX), "split")},
    "records with numbers": {"dataframe_records": as_json(pd.DataFrame(MATRIX), "records")},
    "records of arrays": {"dataframe_records": MATRIX},
    "CSV with numbers": pd.DataFrame(MATRIX).to_csv(index=False),
}
BY_INPUT = {
    "inputs by name": {"inputs": {"X": MATRIX}},
    "instances by name": {"instances": [{"X": row} for row in MATRIX]},
}
CALLS = {
    "columns": forms_of(SHUFFLED) | by_name(FRAME[NAMES[::-1]]),
    "tensors": BY_POSITION,
    "unsigned": BY_POSITION | BY_INPUT,
    "inputs": forms_of(MIXED) | by_name(MIXED),
}
MEDIA_TYPES = {dict: "application/json", str: "text/csv", bytes: "application/vnd.apache.parquet"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    needs.mlflow()
    folder, script = (
        tmp_path_factory.mktemp("mlflow"),
        Path(__file__).with_name("make_mlflow_models.py"),
    )
    subprocess.run(
        [BIN / "python", "-P", script, folder], env=environment(), cwd=folder, check=True
    )
    return folder


@pytest.fixture(scope="module")
def pair(folder, ours):
    """Gives the base addresses of a model, here and at MLflow's server."""
    with ExitStack() as stack, Api(ours.url, ours.key) as api:

        @cache
        def serve(model):
            files = {
                f"{model}/{path.name}": path.read_bytes() for path in (folder / model).iterdir()
            }
            assert ok(api.upload(model, tarred(files)), 201)["ignored"] == []
            theirs = stack.enter_context(mlflow_server(folder / model))
            return f"{ours.url}/models/{model}", theirs

        yield serve


@pytest.fixture(scope="module")
def ours(folder):
    with ortsite(folder / "data", "--processes", "1", "--anonymous", "infer") as server:
        yield server


def invoke(base, body):
    content = json.dumps(body) if isinstance(body, dict) else body
    headers = {"Content-Type": MEDIA_TYPES[type(body)]}
    return httpx.post(f"{base}/invocations", content=content, headers=headers, timeout=120)


def rounded(reply):
    """A float's last digits depend on the number of threads."""
    assert reply.status_code == 200, reply.text
    return json.loads(reply.text, parse_float=lambda text: pytest.approx(float(text), abs=1e-6))


@pytest.mark.parametrize(
    ("model", "form"), [(model, form) for model in CALLS for form in CALLS[model]]
)
def test_the_answer_is_that_of_mlflow_s_server(pair, model, form):
    ours, theirs = (invoke(base, CALLS[model][form]) for base in pair(model))
    assert ok(ours) == rounded(theirs)


@pytest.mark.parametrize(
    "body",
    [
        {"dataframe_split": {"columns": NAMES}},
        {"inputs": MATRIX, "instances": MATRIX},
        {"dataframe_records": [{"sepal length": 1.0}]},
        {"dataframe_records": [dict.fromkeys(NAMES, "long")]},
    ],
)
def test_a_refusal_has_the_same_status_and_keys(pair, body):
    ours, theirs = (invoke(base, body) for base in pair("columns"))
    assert ours.status_code == theirs.status_code == 400
    assert ours.json().keys() <= theirs.json().keys()


def test_mlflow_s_own_client_gets_the_same_from_both(pair):
    program = f"""
import sys, pandas
from mlflow.pyfunc.scoring_server.client import ScoringServerClient
for base in sys.argv[1:]:
    client = ScoringServerClient("", 0)
    client.url_prefix = base
    client.ping()
    reply = client.invoke(pandas.DataFrame({MATRIX}, columns={NAMES}).iloc[:, ::-1])
    print(client.get_version(), *reply.get_predictions()["output_label"])
"""
    command = [BIN / "python", "-P", "-c", program, *pair("columns")]
    ours, theirs = subprocess.check_output(command, env=environment(), text=True).splitlines()
    assert ours == theirs
    assert ours.endswith("setosa versicolor virginica")
