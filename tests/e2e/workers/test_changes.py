"""Every worker sees a change at once, and no request fails meanwhile."""

import pytest

from tests.support import models
from tests.support.clients import Api, command, eventually, ok, refused, traffic
from tests.support.registry import answering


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


def test_saving_a_preset_reloads_its_sessions_with_no_failed_request(api):
    preset = api.preset(description="one thread", session_options={"intra_op_num_threads": 1})
    name = api.serve(models.times(2), preset=preset)
    fixed = {"session_options": {"free_dimension_overrides": {"N": 1}}}
    with traffic(api, lambda client: answering(client, name, "1")) as answers:
        saved = ok(api.patch(f"/api/presets/{preset}", json=fixed))
    assert set(answers) == {("1", 2)}
    assert saved["session_options"] == {"intra_op_num_threads": 1, **fixed["session_options"]}
    refused(api.run(name, {"x": [1, 2]}), 400, "expected size 1")


def test_calls_go_on_while_other_versions_load_or_fail(api):
    name = api.serve(models.times(2))
    with traffic(api, lambda client: answering(client, name, "production")) as answers:
        ok(api.upload(name, models.dense()[0], "2"), 201)
        refused(api.upload(name, b"broken", "3"), 400)
    assert set(answers) == {("1", 2)}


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
