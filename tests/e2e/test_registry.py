"""Versions, aliases and presets, and how soon every worker sees a change."""

import tarfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks.big_model import write_big_model
from benchmarks.servers import ortsite
from tests.support import models
from tests.support.clients import Api, command, eventually, new_name, ok, refused, traffic


def answering(api, name, version):
    reply = api.run(name, {"x": [1]}, version)
    return reply.headers["X-Model-Version"], ok(reply)["y"][0]


def test_an_upload_never_takes_over_traffic(api):
    name = api.serve(models.times(1))
    for label in ("10", "9"):
        ok(api.upload(name, models.times(int(label)), label), 201)
    assert answering(api, name, "production") == ("1", 1)
    assert answering(api, name, "latest") == ("10", 10)
    assert ok(api.get(f"/v2/models/{name}/stats"))["model_stats"][0]["version"] == "1"
    ok(api.upload(name, models.times(3), "rc"), 201)
    assert answering(api, name, "latest") == ("rc", 3)
    model = ok(api.get(f"/api/models/{name}"))
    assert (model["versions"], model["aliases"]) == (["1", "10", "9", "rc"], {"production": "1"})


def test_the_very_next_request_sees_a_change_on_any_worker(api):
    name = api.serve(models.times(1))
    ok(api.upload(name, models.times(2), "2"), 201)
    with api.fresh() as one, Api(api.base_url, api.key) as two, Api(api.base_url, api.key) as three:
        for turn in range(20):
            label = str(turn % 2 + 1)
            ok(api.put(f"/api/models/{name}/aliases/production", json={"version": label}))
            assert {answering(each, name, "production") for each in (one, two, three)} == {
                (label, int(label))
            }
        assert (
            sum(
                each["execution_count"]
                for each in ok(api.get("/api/sessions"))
                if each["model"] == name
            )
            == 60
        )
        ok(api.delete(f"/api/sessions/{name}/1?force=true"))
        for each in (one, two, three):
            refused(each.run(name, {"x": [1]}, "1"), 404)


def test_labels_and_aliases_share_one_namespace(api):
    name = api.serve(models.times(1))
    refused(api.upload(name, models.times(1), "production"), 409, "is an alias")
    refused(api.upload(name, models.times(1), "latest"), 400, "latest")
    refused(api.upload(name, models.times(1), ".hidden"), 400, "not starting with a dot")
    refused(api.put(f"/api/models/{name}/aliases/1", json={"version": "1"}), 409, "is a version")
    refused(
        api.put(f"/api/models/{name}/aliases/next", json={"version": "7"}), 404, "no version '7'"
    )


def test_what_is_in_use_cannot_be_deleted_and_the_last_user_frees_the_disk(server, api):
    name, preset = new_name(), api.preset(device="cpu")
    digest = ok(api.upload(name, models.times(77), preset=preset), 201)["digest"]
    twin = api.serve(models.times(77))
    refused(api.delete(f"/api/presets/{preset}"), 409, f"{name}/1")
    for each in (name, twin):
        assert (server.data / "content" / digest / "model.onnx").exists()
        refused(api.delete(f"/api/models/{each}"), 409, "versions")
        refused(api.delete(f"/api/models/{each}/versions/1"), 409, "'production'")
        ok(api.delete(f"/api/models/{each}/aliases/production"), 204)
        refused(api.delete(f"/api/models/{each}/versions/1"), 409, "session")
        ok(api.delete(f"/api/sessions/{each}/1"))
        ok(api.delete(f"/api/models/{each}/versions/1"), 204)
        ok(api.delete(f"/api/models/{each}"), 204)
    ok(api.delete(f"/api/presets/{preset}"), 204)
    assert not list(server.data.glob(f"*/{digest}*"))


def test_saving_a_preset_reloads_its_sessions_with_no_failed_request(api):
    preset = api.preset(description="one thread", session_options={"intra_op_num_threads": 1})
    name = api.serve(models.times(2), preset=preset)
    fixed = {"session_options": {"free_dimension_overrides": {"N": 1}}}
    with traffic(api, lambda client: answering(client, name, "1")) as answers:
        saved = ok(api.patch(f"/api/presets/{preset}", json=fixed))
    assert set(answers) == {("1", 2)}
    assert saved["session_options"] == {"intra_op_num_threads": 1, **fixed["session_options"]}
    refused(api.run(name, {"x": [1, 2]}), 400, "expected size 1")


def test_a_preset_that_one_session_cannot_load_is_not_saved(server, api):
    preset = api.preset()
    name = api.serve(models.times(2), preset=preset)
    (server.extensions / "broken.so").write_bytes(b"not a library")
    refused(api.put(f"/api/presets/{preset}", json={"extensions": ["broken.so"]}), 400, f"{name}/1")
    assert ok(api.get(f"/api/presets/{preset}")) == {"name": preset, "description": ""}
    assert answering(api, name, "1") == ("1", 2)
    refused(api.post("/api/presets", json={"name": preset}), 409)
    refused(api.post("/api/presets", json={"name": "p", "max_batch": 2}), 400, "'max_batch_size'")


def test_calls_go_on_while_other_versions_load_or_fail(api):
    name = api.serve(models.times(2))
    with traffic(api, lambda client: answering(client, name, "production")) as answers:
        ok(api.upload(name, models.dense()[0], "2"), 201)
        refused(api.upload(name, b"broken", "3"), 400)
    assert set(answers) == {("1", 2)}


def test_of_racing_uploads_one_wins(api):
    name = new_name()
    with ThreadPoolExecutor(3) as pool:
        statuses = list(
            pool.map(
                lambda factor: api.upload(name, models.times(factor)).status_code, [11, 12, 13]
            )
        )
    assert sorted(statuses) == [201, 409, 409]
    assert answering(api, name, "production") == ("1", 11 + statuses.index(201))


def test_merged_callers_each_get_just_what_they_asked_for(api):
    name = api.serve(
        models.two_outputs(), preset=api.preset(max_batch_size=8, max_batch_wait_ms=50)
    )

    def ask(number):
        output, factor = ("negative", -1) if number % 2 else ("double", 2)
        x = np.full((number % 3 + 1, 2), number)
        inputs = [{"name": "x", "datatype": "FP32", "shape": x.shape, "data": x.tolist()}]
        reply = ok(
            api.post(
                f"/v2/models/{name}/infer", json={"inputs": inputs, "outputs": [{"name": output}]}
            )
        )
        return [(each["name"], each["data"]) for each in reply["outputs"]] == [
            (output, (x * factor).ravel().tolist())
        ]

    with ThreadPoolExecutor(12) as pool:
        assert all(pool.map(ask, range(60)))
    (statistics,) = ok(api.get(f"/v2/models/{name}/stats"))["model_stats"]
    assert statistics["inference_count"] == 120
    assert statistics["execution_count"] < statistics["inference_stats"]["success"]["count"] == 60


def test_a_version_says_why_it_is_not_merged(api):
    version = ok(api.upload(new_name(), models.times(2, [1]), preset="batched"), 201)
    assert "no dynamic first axis" in version["unmerged_because"]


def test_the_commands_work_beside_a_running_server(server, api, tmp_path):
    name = new_name()
    server.command(
        "add",
        name,
        "1",
        models.write(tmp_path, models.with_external_data(2)) / "model.onnx",
        "--preset",
        "cpu",
    )
    key = server.command("key", "caller", "--model", name).stdout.strip()
    with Api(server.url, key) as caller:
        assert ok(caller.run(name, {"x": [1, 2]})) == {"y": [2, 4]}
        models.write(tmp_path, models.with_external_data(3))
        assert "is served" in server.command("add", name, "1", tmp_path, "--replace").stdout
        assert ok(caller.run(name, {"x": [1, 2]})) == {"y": [3, 6]}
    assert ok(api.get(f"/api/sessions/{name}/1"))["preset"] == "cpu"
    assert (
        "no file or folder"
        in server.command("add", name, "2", tmp_path / "absent", status=1).stderr
    )


def test_everything_survives_a_restart_and_secrets_are_shown_once(tmp_path, new_database):
    data, variables = (
        tmp_path / "data",
        new_database() | {"ONNX_SERVER_ADMIN_PASSWORD": "supplied-secret"},
    )
    path = models.write(tmp_path, {"early bird.onnx": models.times(5)}) / "early bird.onnx"
    command("add", "added", "1", path, "--data-dir", data, environment=variables)
    with ortsite(data, str(path), environment=variables) as first, Api(first.url, first.key) as api:
        ok(api.upload("uploaded", models.times(2)), 201)
        assert answering(api, "uploaded", "1") == ("1", 2)
        assert "supplied-secret" not in first.log.read_text()
    with ortsite(data, environment=variables) as second, Api(second.url, first.key) as api:
        assert first.key not in second.log.read_text()
        assert ok(api.get("/api/sessions/uploaded/1"))["execution_count"] == 1
        assert [
            answering(api, name, "production")[1] for name in ("added", "early_bird", "uploaded")
        ] == [5, 5, 2]
    assert (data / "run" / "catalogue.json").stat().st_mode & 0o077 == 0


def test_another_host_s_change_arrives_unaided(start, new_database, tmp_path):
    database = new_database()
    if not database:
        pytest.skip("two hosts cannot share SQLite")
    server = start(environment=database)
    key = command(
        "key", "elsewhere", "--data-dir", tmp_path / "other-host", environment=database
    ).stdout.strip()
    with Api(server.url, key) as api:
        eventually(lambda: api.get("/api/sessions").status_code == 200)


@pytest.mark.big
def test_a_model_of_over_two_gigabytes(api, server, tmp_path):
    with tarfile.open(tmp_path / "big.tar", "w") as archive:
        archive.add(write_big_model(tmp_path / "big", 2200).parent, "big")
    with (tmp_path / "big.tar").open("rb") as file:
        name = api.serve(file)
    assert ok(api.run(name, {"row": [0, 2199]})) == {"number": [0, 2199]}
