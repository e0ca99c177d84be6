"""Changes that are made at the same time."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import models
from tests.support.clients import eventually, new_name, ok, refused, traffic
from tests.support.injection import injecting
from tests.support.registry import answering, move, uploaded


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


@pytest.mark.long
def test_racing_changes_leave_one_consistent_result(api):
    name = api.serve(models.times(1))
    for label in "23":
        ok(api.upload(name, models.times(int(label)), label), 201)

    def change(number):
        label = "23"[number % 2]
        action = (
            lambda: api.put(f"/api/models/{name}/aliases/production", json={"version": label}),
            lambda: api.post(f"/api/models/{name}/aliases/production/rollback"),
            lambda: api.upload(name, models.times(4), "4"),
            lambda: api.delete(f"/api/sessions/{name}/4"),
            lambda: api.create(name, "4"),
            lambda: api.delete(f"/api/models/{name}/versions/4"),
            lambda: api.delete(f"/api/models/{name}/versions/{label}"),
        )[number % 7]
        return action().status_code

    def ask(client):
        replies = [client.run(name, {"x": [1]}, version) for version in ("production", "4")]
        assert replies[0].is_success
        answered = [each for each in replies if each.status_code != 404]
        return all(ok(each)["y"] == [int(each.headers["X-Model-Version"])] for each in answered)

    with traffic(api, ask, clients=2) as answers, ThreadPoolExecutor(7) as pool:
        assert set(pool.map(change, range(70))) <= {200, 201, 204, 404, 409}
    assert all(answers)
    served = {
        each["version"] for each in ok(api.get(f"/api/models/{name}/versions")) if each["served"]
    }
    assert served == {
        each["version"] for each in ok(api.get("/api/sessions")) if each["model"] == name
    }


def test_a_move_notices_an_example_that_changes_during_its_check(start, tmp_path):
    checked, changed = tmp_path / "checked", tmp_path / "changed"
    code = f"""
import pathlib, time
from inference.operations.checks import gates
findings = gates.findings
def slow(*arguments):
    found = findings(*arguments)
    pathlib.Path({str(checked)!r}).touch()
    while not pathlib.Path({str(changed)!r}).exists():
        time.sleep(0.01)
    return found
gates.findings = slow
"""
    api = start(environment=injecting(tmp_path / "site", code)).api
    name = uploaded(api, "1", "2")
    with ThreadPoolExecutor() as pool:
        moving = pool.submit(move, api, name, "2")
        eventually(checked.exists)
        ok(api.put(f"/api/models/{name}/examples/e", json={"inputs": {"x": [1]}}), 201)
        changed.touch()
        refused(moving.result(), 409, "meanwhile")
    refused(move(api, name, "2"), 409, "'examples'")
