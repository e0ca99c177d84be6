"""On a full disk, a change is in effect or is an error, and inference goes on."""

import signal
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from benchmarks.servers import ORTSITE, ortsite
from tests.support import models, needs
from tests.support.clients import Api, command, eventually, ok, refused
from tests.support.disks import fill, small_disk
from tests.support.forms import Page
from tests.support.postgres import find_binaries, running_postgres
from tests.support.watching import doubles

pytestmark = pytest.mark.long


@pytest.fixture
def serve(tmp_path):
    """Starts a server with two versions of `m`, a second key, and the admin logged in."""
    with ExitStack() as stack:

        def serve(database, is_small=True):
            data = tmp_path / "data"
            if is_small:
                stack.enter_context(small_disk(data))
            server = stack.enter_context(ortsite(data, "--processes", "2", environment=database))
            api = stack.enter_context(Api(server.url, server.key).fresh())
            for label in (1, 2):
                ok(api.upload("m", models.times(label), str(label)), 201)
            key = command("key", "k", "--data-dir", data, environment=database).stdout.strip()
            assert api.log_in("admin", server.password)
            caller = stack.enter_context(Api(server.url, key).fresh())
            return SimpleNamespace(server=server, data=data, api=api, caller=caller)

        yield serve


def revoke(api):
    return Page.open(api, "/admin/models_app/apikey/2/delete/").post()


def add_key(api, expiry):
    key = {"name": "expiring", "expires_at": f"{expiry}T00:00:00Z"}
    return ok(api.post("/api/keys", json=key), 201)["key"]


def answers(api):
    return {api.run("m", {"x": [1]}, "production").text for _ in range(12)}


def statuses(api):
    return {api.run("m", {"x": [1]}).status_code for _ in range(12)}


def promote(api):
    return api.put("/api/models/m/aliases/production", json={"version": "2"})


@pytest.mark.parametrize("fault", ["full", "unwritable"])
def test_a_change_takes_effect_though_the_snapshot_cannot_be_written(serve, new_database, fault):
    database = new_database()
    if fault == "full" and not database:
        needs.lacking("programs", "Postgres is not installed")
    site = serve(database, is_small=fault == "full")
    snapshot = site.data / "run" / "catalogue.json"
    if fault == "full":
        mend = fill(site.data).unlink
    else:
        snapshot.with_suffix(".draft").mkdir()
        mend = snapshot.with_suffix(".draft").rmdir
    before = snapshot.read_bytes()
    assert revoke(site.api).status_code == 302
    assert statuses(site.caller) == {401}
    ok(promote(site.api))
    assert answers(site.api) == {'{"y":[2.0]}'}
    assert snapshot.read_bytes() == before
    mend()
    eventually(lambda: snapshot.read_bytes() != before)
    assert (statuses(site.caller), answers(site.api)) == ({401}, {'{"y":[2.0]}'})
    assert "Traceback" not in site.server.log.read_text()


def test_times_that_come_from_the_database_work_as_those_from_the_snapshot(serve, new_database):
    site = serve(new_database(), is_small=False)
    snapshot = site.data / "run" / "catalogue.json"
    created_at = ok(site.api.get("/api/sessions/m/1"))["created_at"]
    before = snapshot.read_bytes()
    snapshot.with_suffix(".draft").mkdir()
    with (
        Api(site.server.url, add_key(site.api, "2999-01-01")).fresh() as valid,
        Api(site.server.url, add_key(site.api, "2020-01-01")).fresh() as expired,
    ):
        assert (statuses(valid), statuses(expired)) == ({200}, {401})
        refused(expired.get("/api/sessions"), 401, "expired")
        assert ok(valid.get("/api/sessions/m/1"))["created_at"] == created_at
    assert snapshot.read_bytes() == before
    assert "Traceback" not in site.server.log.read_text()


def test_a_change_that_sqlite_has_no_room_for_is_an_error(serve):
    site = serve({})
    filler = fill(site.data)
    refused(promote(site.api), 503, "disk is full")
    assert "disk is full" in revoke(site.api).text
    assert (statuses(site.caller), answers(site.api)) == ({200}, {'{"y":[1.0]}'})
    filler.unlink()
    assert revoke(site.api).status_code == 302
    assert statuses(site.caller) == {401}


def test_with_no_snapshot_and_no_database_a_new_worker_lets_no_key_in(serve):
    if not find_binaries():
        needs.lacking("programs", "Postgres is not installed")
    with running_postgres() as postgres:
        site = serve({"DATABASE_URL": postgres.new_database()}, is_small=False)
        (site.data / "run" / "catalogue.draft").mkdir()
        revoke(site.api)
        postgres.stop()
        old = set(site.server.workers())
        site.server.process.send_signal(signal.SIGHUP)
        eventually(lambda: not old & set(site.server.workers()), 60)
        assert statuses(site.caller) == {503}
        postgres.start()
        eventually(lambda: statuses(site.caller) == {401} and statuses(site.api) == {200})


def test_inference_and_counting_go_on_and_workers_can_be_replaced(serve, new_database):
    site = serve(new_database())
    api, names = site.api, [f"m{number}" for number in range(20)]
    for name in names:
        ok(api.upload(name, models.times(2)), 201)
    workers = set(site.server.workers())

    def call_each():
        assert all(ok(api.run(name, {"x": [1]})) == {"y": [2]} for name in names * 3)

    fill(site.data)
    call_each()
    assert set(site.server.workers()) == workers
    assert ok(api.get("/api/sessions/m19/1"))["execution_count"] == 3
    site.server.process.send_signal(signal.SIGHUP)
    eventually(lambda: not workers & set(site.server.workers()), 60)
    call_each()
    assert api.get("/metrics").is_success
    assert "Traceback" not in site.server.log.read_text()


def test_a_full_disk_refuses_the_upload_and_leaves_nothing(tmp_path):
    limited = ["prlimit", f"--fsize={40 * 2**20}", *ORTSITE]
    with ortsite(tmp_path / "data", command=limited) as server, Api(server.url, server.key) as api:
        refused(api.upload("m", bytes(50 * 2**20)), 503, "no room")
        assert not list((tmp_path / "data" / "uploads").iterdir())
        assert doubles(api, api.serve(models.times(2)))
