"""What each release stored opens whole: its data folder, databases, backups and bucket."""

import json
import tarfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from benchmarks.servers import ortsite
from tests.formats.record import CALLS, NOTES, PASSWORD
from tests.support import models, needs
from tests.support.clients import Api, command, ok, refused
from tests.support.s3 import BUCKET, running_s3

RECORDED = Path(__file__).parents[1] / "data"
# By format, how many tables its backup has rows of.
TABLES = {1: 11, 2: 14}
# These are worked out again under today's rules, or move on as soon as the server is used.
RENEWED = {"adapters", "unmerged_because", "last_used_at", "last_login"}


pytestmark = pytest.mark.slow


@pytest.fixture
def postgres(new_database):
    return new_database() or needs.lacking("programs", "Postgres is not installed")


@pytest.fixture(params=TABLES, ids="format-{}".format)
def number(request):
    return request.param


def unpack(number, kind, folder, database=None):
    with tarfile.open(RECORDED / f"format-{number}" / f"{kind}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    if database:
        with psycopg.connect(database["DATABASE_URL"]) as connection:
            connection.execute((folder / "database.sql").read_text())


def records(backup):
    with tarfile.open(backup) as archive:
        rows = json.load(archive.extractfile("records.json"))
    return {(row["model"], row["pk"]): row["fields"] for row in rows}


@contextmanager
def opened(number, folder, data, database):
    """Starts a server, and checks every record and what a caller would see of it."""
    keys = json.loads((folder / "keys.json").read_text())
    with ortsite(data, environment=database) as server, Api(server.url, keys["first"]) as api:
        command("backup", folder / "now.tar", "--data-dir", data, environment=database)
        before, now = records(folder / "backup.tar"), records(folder / "now.tar")
        assert len({table for table, _ in before}) == TABLES[number]
        for key, fields in before.items():
            kept = {name: value for name, value in fields.items() if name not in RENEWED}
            assert {name: now[key][name] for name in kept} == kept, key
        assert api.log_in("admin", PASSWORD)
        yield api
        check_keys(server.url, keys)
        check_answers(api)
        OWN_CHECKS[number](api)
        check_names(api)
        assert "Traceback" not in server.log.read_text()


def check_keys(url, keys):
    with Api(url, keys["limited"]) as limited, Api(url, keys["revoked"]) as revoked:
        ok(limited.run("shop", {"x": [1]}, "2"))
        refused(limited.run("added", {"x": [1, 1]}), 403)
        refused(revoked.run("shop", {"x": [1]}), 401)


def check_answers(api):
    for label in (1, 2, 3, 4):
        assert ok(api.run("shop", {"x": [1]}, str(label))) == {"y": [label]}
    assert ok(api.run("added", {"x": [1, 2]}, "production")) == {"y": [3, 6]}
    assert ok(api.get("/v2/models/folder"))["inputs"][0]["shape"] == [1]
    embedded = api.post("/v1/embeddings", json={"model": "words", "input": "a c"})
    assert ok(embedded)["data"][0]["embedding"] == [3, 1]
    assert "AveragePool" in ok(api.get("/api/models/mixing/versions/1"))["unmerged_because"]
    apart = ok(api.get("/api/models/apart/versions/1"))
    assert (apart["unmerged_because"], apart["unproved_because"]) == (None, None)


def check_format_1(api):
    pooled_logits = api.post("/v1/embeddings", json={"model": "tagger", "input": "a c"})
    refused(pooled_logits, 400, "BertForTokenClassification")


def check_format_2(api):
    assert ok(api.run("chain", {"in": [2]})) == {"out": [6]}
    rows = {"dataframe_records": [{"a": 1, "b": 2}]}
    assert ok(api.run("table", rows)) == {"y": [[4, 2]]}
    version = ok(api.get("/api/models/table/versions/1"))
    assert {name: version[name] for name in NOTES} == NOTES


OWN_CHECKS = {1: check_format_1, 2: check_format_2}


def check_names(api):
    refused(api.upload("shop", models.times(9), "6"), 409, "has had other content")
    refused(api.upload("shop", models.times(9), "staging"), 409, "has been an alias")
    ok(api.create("shop", "5"))
    assert ok(api.get("/api/models/shop/versions/5"))["unproved_because"] is None
    alias = "/api/models/shop/aliases/production"
    refused(api.put(alias, json={"version": "5"}), 409, "one: numbers differ by up to 3")
    assert ok(api.post(f"{alias}/rollback"))["version"] == "1"


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_data_folder_and_its_database(tmp_path, request, number, kind):
    database = request.getfixturevalue("postgres") if kind == "postgres" else {}
    unpack(number, kind, tmp_path, database)
    if database:
        stray = command("key", "k", "--data-dir", tmp_path / "data", status=1)
        assert "belongs to another database" in stray.stderr
    with opened(number, tmp_path, tmp_path / "data", database) as api:
        assert ok(api.get("/api/sessions/shop/1"))["execution_count"] == CALLS
        if number >= 2:  # A backup leaves these out.
            assert ok(api.get("/api/models/table/optimisations/1"))["trials"]


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("postgres", marks=pytest.mark.long)])
def test_a_backup_restores_into_the_other_kind_of_database(tmp_path, request, number, kind):
    database = request.getfixturevalue("postgres") if kind == "sqlite" else {}
    unpack(number, kind, tmp_path)
    data = tmp_path / "restored"
    command("restore", tmp_path / "backup.tar", "--data-dir", data, environment=database)
    with opened(number, tmp_path, data, database) as api:
        assert ok(api.get("/api/presets/own"))["description"] == "Žluť"


@pytest.mark.long
def test_a_new_host_finds_the_files_in_the_bucket(tmp_path, postgres, number):
    unpack(number, "postgres", tmp_path, postgres)
    content = tmp_path / "data" / "content"
    store = {"ONNX_SERVER_STORE": f"s3://{BUCKET}/old", "ONNX_SERVER_SECRET_KEY": "shared" * 9}
    with running_s3(tmp_path) as (client, variables):
        for path in content.glob("*/*"):  # The paths are the same in both places.
            client.upload_file(path, BUCKET, f"old/{path.relative_to(content)}")
        with opened(number, tmp_path, tmp_path / "new", postgres | variables | store) as api:
            assert ok(api.get("/api/sessions/shop/1"))["execution_count"] == 0
