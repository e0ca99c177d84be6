import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from benchmarks.servers import ROOT, clean_environment
from inference.codecs.table_files import bodies
from inference.tasks import rows
from tests.support import heads, models, tables, text
from tests.support.clients import ok, refused
from tests.support.table_files import ARROW, PARQUET, arrow, parquet

HEADER = "age,plan,calls,spend\n"


@pytest.fixture(scope="module")
def churn(api):
    yield api.serve(models.churn()[0])
    bodies.fork_server.stop()


def send(api, name, content, kind="text/csv", accept="*/*", **query):
    headers = {"Content-Type": kind, "Accept": accept}
    return api.post(f"/api/sessions/{name}/1", content=content, headers=headers, params=query)


def frame_of(reply):
    assert reply.status_code == 200, reply.text
    kind = reply.headers["content-type"]
    if kind == ARROW:
        return pa.ipc.open_stream(reply.content).read_pandas()
    return (pd.read_parquet if kind == PARQUET else pd.read_csv)(io.BytesIO(reply.content))


@pytest.mark.parametrize("accept", ["text/csv", PARQUET, ARROW])
@pytest.mark.parametrize("kind", ["text/csv", PARQUET, ARROW])
def test_any_format_in_gives_the_trainers_predictions_in_any_format(api, churn, kind, accept):
    _, pipeline, frame = models.churn()
    sent = frame.iloc[:, ::-1].assign(id=list("abcdef"), note=0)
    write = {PARQUET: parquet, ARROW: arrow}.get(kind, lambda each: each.to_csv(index=False))
    reply = send(api, churn, write(sent), kind, accept, keep="id")
    scored = frame_of(reply)
    assert list(scored) == ["id", "label", "probabilities_0", "probabilities_1"]
    assert list(scored["id"]) == list("abcdef")
    np.testing.assert_allclose(scored.iloc[:, 2:], pipeline.predict_proba(frame), atol=1e-5)
    assert reply.headers["x-ignored"] == "note"


@pytest.mark.parametrize("route", ["/api/sessions/{}/1", "/models/{}/invocations"])
def test_with_no_accept_a_file_gets_the_reply_that_json_gets(api, churn, route):
    frame, path = models.churn()[2], route.format(churn)
    split = {"dataframe_split": json.loads(frame.to_json(orient="split", index=False))}
    headers = {"Content-Type": "text/csv"}
    from_file = api.post(path, content=frame.to_csv(index=False), headers=headers)
    assert ok(from_file) == ok(api.post(path, json=split))
    assert ok(api.post(path, content=json.dumps(split), headers=headers)) == ok(from_file)


def test_a_file_sent_with_no_type_is_told_which(api, churn):
    refused(send(api, churn, HEADER + "1,basic,1,1\n", kind=""), 400, "Content-Type: text/csv")
    refused(send(api, churn, parquet({"x": [1]}), kind=""), 400, f"Content-Type: {PARQUET}")


def test_a_row_that_the_runtime_refuses_is_found(api, churn, monkeypatch):
    monkeypatch.setattr(rows, "ROWS_A_RUN", 16)
    good = "1,basic,1,1\n"
    reply = send(api, churn, HEADER + good * 41 + "\n1,gold,1,1\n" + good * 9)
    refused(reply, 400, "row 41 (line 44): the model rejected", "category")


def test_a_matrix_takes_a_file_once_its_columns_have_names(api):
    name, content = api.serve(models.scikit_learn_default()), "d,c,b,a\n0.2,1.4,3.5,5.1\n"
    refused(send(api, name, content), 400, "columns have no names")
    ok(api.patch(f"/api/models/{name}/versions/1", json={"table": {"columns": list("abcd")}}))
    assert ok(api.get(f"/models/{name}/columns"))["columns"] == dict.fromkeys("abcd", "float32")
    scored = frame_of(send(api, name, content, accept="text/csv"))
    assert list(scored) == ["output_label", *(f"output_probability_{at}" for at in range(3))]
    assert scored["output_probability_0"][0] > 0.9
    refused(send(api, name, content + "1,,1,1\n"), 400, "row 1 (line 3), column 'c'", "blank")


def test_empty_rows_are_reported(api, churn):
    refused(send(api, churn, HEADER + ",,,\n1,basic,1,1\n"), 400, "row 0 (line 2)", "?keep=")
    reply = send(api, churn, HEADER + "1,basic,1,1\n,,,\n")
    assert len(ok(reply)["label"]) == 1
    assert reply.headers["x-ignored"] == "1%20empty%20row"
    refused(send(api, churn, HEADER), 400, "no rows")


def test_a_charset_is_applied(api, churn):
    content = HEADER + "1,žluť,1,1\n"
    stated = send(api, churn, content.encode("cp1250"), 'text/csv; Charset="windows-1250"')
    assert ok(stated) == ok(send(api, churn, content))


def test_a_model_for_one_row_runs_once_for_each(api):
    name = api.serve(models.times(2, shape=(1,)))
    assert ok(send(api, name, "x\n1\n2\n3\n")) == {"y": [2, 4, 6]}


def test_a_model_that_mixes_rows_gets_them_all_unless_told_otherwise(api, monkeypatch):
    monkeypatch.setattr(rows, "ROWS_A_RUN", 2)
    ports = [models.tensor("x")], [models.tensor("y")]
    name = api.serve(models.build([models.node("Softmax", "x", "y")], *ports))
    content = "x\n" + "1\n" * 4
    assert ok(send(api, name, content)) == {"y": [0.25] * 4}
    assert ok(send(api, name, content, rows_per_run=1)) == {"y": [1] * 4}


def test_texts_get_their_tasks_answers(api):
    name = text.words(api, models.sentence_files())
    scored = frame_of(send(api, name, "text\na b\nc\n", accept=PARQUET))
    expected = text.vectors(text.embed(api, name, ["a b", "c"]))
    np.testing.assert_allclose(np.stack(scored["embedding"]), expected, atol=1e-6)

    name = heads.serve(api, heads.moods())
    (row,) = frame_of(send(api, name, "review,id\ng,1\n", keep="id")).to_dict("records")
    (ranked,) = ok(heads.call(api, name, "g"))
    scores = {f"score_{each['label']}": each["score"] for each in ranked}
    assert row == pytest.approx({"id": 1, **ranked[0], **scores})

    name = heads.serve(api, heads.tagger())
    (entities,) = frame_of(send(api, name, "text\np q o\n"))["entities"]
    assert json.loads(entities) == ok(heads.call(api, name, "p q o"))

    name = heads.serve(api, heads.reranker())
    reply = send(api, name, "query,text\na,z z\na,a\n", parameters='{"raw_scores": true}')
    pairs = ok(heads.call(api, name, {"query": "a", "texts": ["z z", "a"]}, raw_scores=True))
    assert dict(frame_of(reply)["score"]) == {each["index"]: each["score"] for each in pairs}


def test_a_text_that_is_too_long_is_named_by_its_row(api):
    name, content = heads.serve(api, heads.moods()), "text\ng\n" + "g " * 600 + "\n"
    refused(send(api, name, content), 400, "row 1 (line 3)", "tokens")
    assert len(frame_of(send(api, name, content, parameters='{"truncate": true}'))) == 2


@pytest.mark.slow
def test_a_server_that_gets_no_file_does_not_import_pyarrow(tmp_path):
    script = "import sys, ortsite.wsgi, inference.api.urls; sys.exit('pyarrow' in sys.modules)"
    environment = clean_environment({"ONNX_SERVER_DATA_DIR": str(tmp_path)})
    subprocess.run([sys.executable, "-c", script], env=environment, cwd=ROOT, check=True)


@pytest.mark.parametrize("categories", [["basic", "family"], [" basic", " family"]])
@pytest.mark.parametrize("header", ["id,plan", "id, plan"])
def test_spaces_round_a_category_do_not_make_it_unknown(api, categories, header):
    name, body = api.serve(tables.one_hot(categories)), f"{header}\n1, basic\n2,family \n3,other\n"
    reply = api.post(f"/api/sessions/{name}/1", content=body, headers={"Content-Type": "text/csv"})
    assert ok(reply) == {"y": [[1, 0], [0, 1], [0, 0]]}
