"""The command's parts, against the site in this process."""

import io

import numpy as np
import pyarrow as pa
import pytest

from inference.codecs.table_files import bodies
from inference.codecs.table_files.csv_reader import CsvReader
from inference.codecs.table_files.selection import Wanted
from inference.errors import BadRequest, Conflict, ServerError
from ortsite.client.base import Response, Unreachable
from ortsite.scoring import files
from ortsite.scoring.local import LocalScorer
from ortsite.scoring.remote import RemoteScorer
from ortsite.scoring.scorer import RunSettings
from ortsite.scoring.streaming import score_all
from tests.support import heads, models, pipelines, tables
from tests.support.clients import ok
from tests.support.in_process import without_children
from tests.support.registry import move

ROWS = 300


@pytest.fixture(scope="module", autouse=True)
def fork_server():
    yield
    bodies.fork_server.stop()


class Client:
    """`meddle` sees each POST's body first, and may give the reply in the server's place."""

    def __init__(self, api, meddle):
        self._api, self._meddle = api, meddle

    def send(self, method, path, query=None, headers=None, body=b""):
        if body and (reply := self._meddle(body)):
            return reply
        given = {name: value for name, value in (query or {}).items() if value}
        reply = self._api.request(method, path, params=given, headers=headers, content=body)
        return Response(reply.status_code, reply.headers, reply.content)


def refusal(status, **headers):
    return Response(status, headers, b'{"error": "not now", "error_type": "some_error"}')


def scored(scorer):
    content = "x\n" + "".join(f"{at}\n" for at in range(ROWS))
    reader = CsvReader(io.BytesIO(content.encode()), Wanted(scorer.pinned.columns))
    return pa.concat_tables(score_all(reader, scorer, RunSettings()))["y"].to_pylist()


def remote(api, name, meddle, patience=60):
    return RemoteScorer(Client(api, meddle), name, patience)


@pytest.fixture(scope="module")
def doubler(api):
    return api.serve(models.times(2))


DOUBLED = [2 * at for at in range(ROWS)]


def test_a_busy_or_absent_server_is_tried_again(api, doubler, monkeypatch):
    replies, waits = [refusal(503), None, refusal(429, **{"retry-after": "7"})], []

    def meddle(body):
        if replies and not (reply := replies.pop()):
            raise Unreachable("gone")
        return reply if len(waits) < 3 else None

    scorer = remote(api, doubler, meddle)
    monkeypatch.setattr(scorer._stopped, "wait", waits.append)
    assert scored(scorer) == DOUBLED
    assert scorer.retries == 3
    assert waits[0] >= 7


def test_it_gives_up_on_a_server_that_stays_busy(api, doubler):
    with pytest.raises(ServerError, match=r"not now\. Gave up"):
        scored(remote(api, doubler, lambda body: refusal(503), patience=0.01))


def test_fewer_rows_are_sent_to_a_server_that_finds_them_too_many(api, doubler):
    assert scored(remote(api, doubler, lambda body: len(body) > 600 and refusal(413))) == DOUBLED


def test_a_promotion_meanwhile_changes_nothing(api):
    name = api.serve(models.times(2))
    ok(api.upload(name, models.times(3), version="2"), 201)
    scorer = remote(api, name, lambda body: None)
    ok(move(api, name, "2"))
    assert scored(scorer) == DOUBLED


def test_other_settings_meanwhile_are_noticed(api):
    name = api.serve(tables.weighted())

    def name_columns(names):
        ok(api.patch(f"/api/models/{name}/versions/1", json={"table": {"columns": [*names]}}))

    name_columns("abc")
    scorer = remote(api, name, lambda body: None)
    name_columns("cba")
    reader = CsvReader(io.BytesIO(b"a,b,c\n1,2,3\n"), Wanted(scorer.pinned.columns))
    with pytest.raises(Conflict, match="changed meanwhile"):
        list(score_all(reader, scorer, RunSettings()))


def test_a_step_that_moves_meanwhile_is_noticed(api):
    step = api.serve(models.times(2))
    ok(api.upload(step, models.times(3), version="2"), 201)
    name = pipelines.made(api, pipelines.chain(step, version="production"))
    scorer = remote(api, name, lambda body: None)
    assert scored(scorer) == DOUBLED
    ok(move(api, step, "2"))
    with pytest.raises(Conflict, match="changed meanwhile"):
        scored(scorer)


def test_a_list_of_texts_gets_the_same_answers_here_and_remotely(api, tmp_path):
    name, path = heads.serve(api, heads.moods()), tmp_path / "texts.txt"
    path.write_text('g, "g\n\nc\n' * 50)
    with without_children():
        scorers = LocalScorer(name, None), remote(api, name, lambda body: None)
    found = []
    for scorer in scorers:
        with files.reading(path, Wanted(scorer.pinned.columns, ["text"], is_text=True)) as source:
            found.append(pa.concat_tables(score_all(source.reader, scorer, RunSettings())))
    assert found[0]["text"].to_pylist() == ['g, "g', "c"] * 50
    best = [ranked[0]["label"] for ranked in ok(heads.call(api, name, ['g, "g', "c"]))]
    assert found[0]["label"].to_pylist() == found[1]["label"].to_pylist() == best * 50
    np.testing.assert_allclose(found[0]["score"], found[1]["score"], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "words"),
    [("out.xlsx", "must end in"), ("in.csv", "replace the input"), ("no/out.csv", "no folder")],
)
def test_an_output_that_cannot_be_right_is_refused_at_once(tmp_path, name, words):
    (tmp_path / "in.csv").touch()
    with pytest.raises(BadRequest, match=words):
        files.output_format(tmp_path / name, tmp_path / "in.csv")
