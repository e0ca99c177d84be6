"""Two hosts, each with a data folder of its own, over one Postgres and one S3 server."""

import io
import re
import shutil
import socket
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import psutil
import psycopg
import pytest

from benchmarks.servers import free_port, nginx, ortsite
from tests.support import models, needs
from tests.support.clients import Api, command, eventually, new_name, ok, refused, traffic
from tests.support.injection import injecting
from tests.support.s3 import BUCKET, running_s3

pytestmark = pytest.mark.long

OTHER_BACKENDS = (
    "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
)


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with running_s3(tmp_path_factory.mktemp("s3")) as (client, variables):
        yield SimpleNamespace(client=client, variables=variables)


@pytest.fixture(scope="module")
def installation(s3, new_database):
    """Gives the variables of a new one."""

    def installation():
        database = new_database() or needs.lacking("programs", "Postgres is not installed")
        own = {"STORE": f"s3://{BUCKET}/{new_name()}/of/ours", "SECRET_KEY": "shared" * 9}
        return database | s3.variables | {f"ONNX_SERVER_{name}": own[name] for name in own}

    return installation


@pytest.fixture(scope="module")
def pair(tmp_path_factory, installation):
    """They start together, on an empty database, and both are told to serve the same file."""
    folder, variables = tmp_path_factory.mktemp("pair"), installation()
    with ExitStack() as stack:

        def start(name, *flags):
            starting = ortsite(folder / name, "--processes", "1", *flags, environment=variables)
            return stack.enter_context(starting)

        with ThreadPoolExecutor() as pool:
            hosts = list(pool.map(lambda name: start(name, "--example"), "ab"))
        (first,) = (host for host in hosts if host.key)
        a, b = (stack.enter_context(Api(host.url, first.key)) for host in hosts)
        for api in (a, b):
            eventually(lambda api=api: api.get("/api/sessions").is_success)
        yield SimpleNamespace(
            a=a, b=b, hosts=hosts, first=first, folder=folder, variables=variables, start=start
        )
        assert not any("Traceback" in host.log.read_text() for host in hosts)


def answer(api, name, body, version="1"):
    """Once the host has heard of the version."""
    eventually(lambda: api.get(f"/api/sessions/{name}/{version}").is_success, 2)
    return ok(api.run(name, body, version))


def stored(s3, variables, digest):
    prefix = variables["ONNX_SERVER_STORE"].removeprefix(f"s3://{BUCKET}/") + f"/{digest}"
    listed = s3.client.list_objects_v2(Bucket=BUCKET, Prefix=prefix)
    return [each["Key"] for each in listed.get("Contents", ())]


def test_starting_together_makes_one_user_one_key_and_one_version(pair):
    assert [bool(host.password) for host in pair.hosts].count(True) == 1
    for api in (pair.a, pair.b):
        assert answer(api, "example", {"x": [[1, 2, 3, 4]]}) == {"sum_and_mean": [[10, 2.5]]}
    with Api(pair.hosts[0].url) as browser:
        assert browser.log_in("admin", pair.first.password)
        assert "1 API key" in browser.get("/admin/models_app/apikey/").text


def test_what_one_stores_both_serve_and_either_deletes(pair, s3):
    files = models.with_external_data(7) | {"docs/žluť + a%20b.txt": b"", "labels.txt": b"a\nb"}
    digest = ok(pair.a.upload(name := new_name(), models.zipped(files)), 201)["digest"]
    assert answer(pair.b, name, {"x": [1, 2]}) == {"y": [7, 14]}
    assert len(stored(s3, pair.variables, digest)) == len(files)
    shutil.rmtree(pair.folder / "b" / "content" / digest)
    download = pair.b.get(f"/api/models/{name}/versions/1/files").raise_for_status()
    with tarfile.open(fileobj=io.BytesIO(download.content)) as archive:
        assert {each.name: archive.extractfile(each).read() for each in archive} == files
    pair.b.remove(name)
    assert stored(s3, pair.variables, digest) == []
    eventually(lambda: pair.a.run(name, {"x": [1, 2]}).status_code == 404, 2)
    with ortsite(
        shutil.copytree(pair.folder / "a", pair.folder / "copy"), environment=pair.variables
    ):
        eventually(lambda: not (pair.folder / "copy" / "content" / digest).exists())


def test_a_tokenizer_comes_along(pair):
    name = pair.b.serve(models.zipped(models.words() | models.sentence_files()))
    eventually(lambda: pair.a.get(f"/v1/models/{name}").is_success, 2)
    reply = ok(pair.a.post("/v1/embeddings", json={"model": name, "input": "a c"}))
    assert reply["data"][0]["embedding"] == [2, 1]


def test_a_login_and_the_dashboard_cover_both(pair):
    name = pair.a.serve(models.times(11))
    for api, calls in ((pair.a, 2), (pair.b, 5)):
        for _ in range(calls):
            answer(api, name, {"x": [1]})
    refused(pair.b.run(name, {"stranger": [1]}), 400)
    with Api(pair.hosts[1].url) as browser:
        assert browser.log_in("admin", pair.first.password)

        def row():
            page = browser.get(f"{pair.hosts[0].url}/admin/").text
            cells = re.search(rf">{name}/1</a>(.*?)</tr>", page, re.DOTALL)[1]
            return page, re.findall(r">(warm|\d+)<", cells)

        eventually(lambda: row()[1] == ["warm", "8", "1"])
        page = eventually(lambda: "by 2 workers on 2 hosts" in row()[0] and row()[0])
        assert page.count(f'aria-label="{socket.gethostname()}, RAM"') == 2
        link = re.search(rf'href="([^"]+)">{name}/1<', page)[1]
        assert "missing input" in browser.get(pair.hosts[0].url + link).text


def test_stopping_one_under_traffic_fails_no_request(pair):
    needs.program("nginx")
    name, port = pair.a.serve(models.times(3)), free_port()
    answer(pair.b, name, {"x": [1]})

    def served_by(host):
        with Api(host.url, pair.first.key) as api:
            return ok(api.get(f"/api/sessions/{name}/1"))["execution_count"]

    with (
        nginx(pair.hosts[0].port(), port) as proxy,
        Api(proxy.url, pair.first.key) as api,
        traffic(api, lambda client: ok(client.run(name, {"x": [2]}))) as results,
    ):
        for stop in ("terminate", "kill"):
            host = pair.start(f"to-{stop}", "--http-port", str(port))
            eventually(lambda host=host: served_by(host) > 20)
            for process in (*(host.workers() if stop == "kill" else ()), host.process):
                getattr(process, stop)()
            host.process.wait(30)
    assert all(each == {"y": [6]} for each in results)


def test_fetched_files_are_checked_and_either_copy_is_repaired(s3, installation, tmp_path):
    variables, content = installation(), models.times(5)
    with ortsite(tmp_path / "a", environment=variables) as a, Api(a.url, a.key) as api:
        digest = ok(api.upload("m", content), 201)["digest"]
        (key,) = stored(s3, variables, digest)
        s3.client.put_object(Bucket=BUCKET, Key=key, Body=models.times(6))
        with ortsite(tmp_path / "b", environment=variables) as b, Api(b.url, a.key) as other:
            refused(other.run("m", {"x": [1]}), 503, "do not match their digest")
            ok(api.upload("m", content))
            eventually(lambda: other.run("m", {"x": [1]}).json() == {"y": [5]})
    (tmp_path / "a" / "content" / digest / "model.onnx").write_bytes(models.times(6))
    with ortsite(tmp_path / "a", environment=variables) as again, Api(again.url, a.key) as api:
        assert ok(api.run("m", {"x": [1]})) == {"y": [5]}


def test_a_host_puts_back_what_the_store_lost_and_starts_while_it_is_down(
    s3, installation, tmp_path
):
    variables = installation()
    with ortsite(tmp_path / "a", "--example", environment=variables) as a, Api(a.url, a.key) as api:
        digest = ok(api.get("/api/models/example/versions/1"))["digest"]
    (key,) = stored(s3, variables, digest)
    s3.client.delete_object(Bucket=BUCKET, Key=key)
    down = variables | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}"}
    with (
        ortsite(tmp_path / "a", "--example", environment=down) as again,
        Api(again.url, a.key) as api,
    ):
        ok(api.run("example", {"x": [[1, 2, 3, 4]]}))
        refused(api.upload("m", models.times(2)), 503, "(--store) failed")
    with ortsite(tmp_path / "a", environment=variables):
        assert stored(s3, variables, digest) == [key]


def test_one_host_s_files_move_to_a_store_and_a_backup_finds_them(installation, tmp_path):
    variables = installation()
    local = {"DATABASE_URL": variables["DATABASE_URL"]}
    with ortsite(tmp_path / "a", environment=local) as first, Api(first.url, first.key) as api:
        name = api.serve(models.times(9))
    with ortsite(tmp_path / "a", environment=variables):
        pass
    command("backup", tmp_path / "all.tar", "--data-dir", tmp_path / "b", environment=variables)
    command("restore", tmp_path / "all.tar", "--data-dir", tmp_path / "c")
    with ortsite(tmp_path / "c") as restored, Api(restored.url, first.key) as api:
        assert ok(api.run(name, {"x": [1]})) == {"y": [9]}


def test_what_would_break_the_other_hosts_is_refused(pair, tmp_path):
    (model := tmp_path / "m.onnx").write_bytes(models.times(13))

    def failure(*words, **changes):
        where = {"environment": pair.variables | changes, "status": 1}
        return command(*words, "--data-dir", tmp_path / "data", **where).stderr

    serve = ("serve", "--http-port", "0")
    assert "ONNX_SERVER_SECRET_KEY" in failure(*serve, ONNX_SERVER_SECRET_KEY="")
    assert "NoSuchBucket" in failure(*serve, ONNX_SERVER_STORE="s3://absent")
    assert "none of this database's" in failure(*serve, ONNX_SERVER_STORE=f"s3://{BUCKET}/typo")
    assert "the same --store" in failure("add", "m", "1", model, ONNX_SERVER_STORE="")
    assert "(--store) failed" in failure("add", "m", "1", model, AWS_SECRET_ACCESS_KEY="wrong")
    refused(pair.a.get("/api/models/m"), 404)


def test_a_delete_that_outlives_its_lock_loses_no_upload(s3, installation, tmp_path):
    variables, content = installation(), models.zipped(models.with_external_data(17))
    begun, uploaded = tmp_path / "begun", tmp_path / "uploaded"
    slow_delete = f"""
import pathlib, time
from models_app import bucket
delete = bucket.delete
def slow(*arguments):
    pathlib.Path({str(begun)!r}).touch()
    while not pathlib.Path({str(uploaded)!r}).exists():
        time.sleep(0.01)
    delete(*arguments)
bucket.delete = slow
"""
    slow = variables | injecting(tmp_path / "site", slow_delete)
    with (
        ortsite(tmp_path / "a", "--processes", "1", environment=slow) as a,
        ortsite(tmp_path / "b", "--processes", "1", environment=variables) as b,
        Api(a.url, a.key) as first,
        Api(b.url, a.key) as second,
        ThreadPoolExecutor() as pool,
    ):
        deleting = pool.submit(first.delete, f"/api/models/{first.serve(content)}?force=true")
        eventually(begun.exists)
        with psycopg.connect(variables["DATABASE_URL"]) as database:  # As a restart would.
            database.execute(f"SELECT pg_terminate_backend(pid) {OTHER_BACKENDS}")
        name = second.serve(content)
        uploaded.touch()
        deleting.result()
    with ortsite(tmp_path / "c", environment=variables) as c, Api(c.url, a.key) as api:
        assert ok(api.run(name, {"x": [1, 2]})) == {"y": [17, 34]}
        digest = ok(api.get(f"/api/sessions/{name}/1"))["digest"]
        assert len(stored(s3, variables, digest)) == 2
        api.remove(name)
        assert stored(s3, variables, digest) == []


def test_a_host_whose_connection_is_frozen_notices_and_catches_up(start, installation, tmp_path):
    database = {"DATABASE_URL": installation()["DATABASE_URL"]}
    server = start(environment=database)
    with psycopg.connect(database["DATABASE_URL"], autocommit=True) as connection:
        listening = f"SELECT pid {OTHER_BACKENDS} AND state = 'idle' AND query LIKE 'LISTEN%'"
        backend = psutil.Process(eventually(lambda: connection.execute(listening).fetchone())[0])

    def age():
        return float(re.search(r"^ortsite_database_age_seconds (.*)", metrics(), re.M)[1])

    def metrics():
        return server.api.get("/metrics").text

    backend.suspend()
    try:
        key = command("key", "k", "--data-dir", tmp_path / "other", environment=database).stdout
        eventually(lambda: age() > 4)
        with Api(server.url, key.strip()) as api:
            eventually(lambda: api.get("/api/sessions").is_success, 30)
    finally:
        backend.resume()
    eventually(lambda: age() < 3)
    assert "The database does not answer" in server.log.read_text()
