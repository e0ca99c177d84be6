"""What a label, an alias or a model's bare name means changes only when someone asks for that."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import models
from tests.support.clients import CREATE, DESTROY, ERROR, eventually, new_name, ok, refused
from tests.support.injection import injecting

ONE = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "data": [1]}]}


def by_default(api, name):
    return api.post(f"/v2/models/{name}/infer", json=ONE)


def factor(api, name, version=None):
    if version:
        return ok(api.run(name, {"x": [1]}, version))["y"][0]
    return ok(by_default(api, name))["outputs"][0]["data"][0]


def uploaded(api, *labels):
    """Each version multiplies by its place in the list, from 1."""
    name = new_name()
    for at, label in enumerate(labels, 1):
        ok(api.upload(name, models.times(at), label), 201)
    return name


def move(api, name, version, alias="production"):
    return api.put(f"/api/models/{name}/aliases/{alias}", json={"version": version})


def delete_version(api, name, label):
    ok(api.delete(f"/api/sessions/{name}/{label}"))
    ok(api.delete(f"/api/models/{name}/versions/{label}"), 204)


def in_folder(server, name, label, times):
    models.write(server.models / name, {f"{label}.onnx": models.times(times)})


def test_examples_comparisons_and_inference_have_the_same_default(api):
    name = uploaded(api, "production", "2")
    ok(api.put(f"/api/models/{name}/examples/e", json={"inputs": {"x": [1]}}), 201)
    assert factor(api, name) == 1
    assert ok(api.get(f"/api/models/{name}/examples/e"))["outputs"] == {"y": [1]}
    compared = ok(api.post(f"/api/models/{name}/compare", json={"b": {"version": "2"}}))
    assert compared["largest_difference"] == 1
    ok(api.delete(f"/api/sessions/{name}/production"))
    refused(by_default(api, name), 404, "no served version 'production'")


def test_no_upload_stands_in_for_a_deleted_production(api):
    name = uploaded(api, "1", "2")
    ok(api.delete(f"/api/models/{name}/aliases/production"), 204)
    ok(api.upload(name, models.times(3), "3"), 201)
    refused(api.upload(name, models.times(4), "production"), 409, "has been an alias")
    refused(by_default(api, name), 404, "no default version", "'production'")
    example = api.put(f"/api/models/{name}/examples/e", json={"inputs": {"x": [1]}})
    refused(example, 404, "no default version")
    assert factor(api, name, "latest") == 3
    ok(move(api, name, "2"))
    assert factor(api, name) == 2


def test_a_folder_s_version_stays_the_default_whatever_is_uploaded(server, api):
    name = new_name()
    for label in (1, 2):
        in_folder(server, name, label, label)
        ok(api.create(name, str(label)))
    assert factor(api, name) == 2
    refused(api.upload(name, models.times(9), "production"), 409, "take over")
    ok(api.upload(name, models.times(2), "2"))  # The same content, which makes it an upload.
    assert factor(api, name) == 2
    ok(api.delete(f"/api/models/{name}/aliases/production"), 204)
    assert factor(api, name) == 1
    ok(api.upload(name, models.times(3, [1]), "3"), 201)
    assert factor(api, name) == 1
    ok(api.delete(f"/api/models/{name}/aliases/production"), 204)
    refused(move(api, name, "3"), 409, "callers of version 1")


@pytest.mark.parametrize("how", ["delete", "keep_versions"])
def test_a_deleted_label_never_takes_other_content(server, api, how):
    name = uploaded(api, "1", "2", "3")
    if how == "delete":
        delete_version(api, name, "2")
    else:
        assert ok(api.patch(f"/api/models/{name}", json={how: 1}))["versions"] == ["1", "3"]
        ok(api.patch(f"/api/models/{name}", json={how: None}))
    refused(api.upload(name, models.times(7), "2"), 409, "has had other content")
    refused(move(api, name, "3", alias="2"), 409, "has been a version")
    in_folder(server, name, 2, 7)
    refused(api.create(name, "2"), 409, "has had other content")

    in_folder(server, name, 2, 2)  # The same content may come back, and is still an upload.
    ok(api.create(name, "2"))
    assert ok(api.get(f"/api/models/{name}/versions/2"))["origin"] == "upload"
    ok(api.delete(f"/api/models/{name}?force=true"), 204)
    ok(api.upload(name, models.times(7), "2"), 201)
    assert factor(api, name) == 7


def test_a_command_replaces_content_only_when_told_and_past_the_examples(server, api, tmp_path):
    name = new_name()

    def add(times, *flags, status=0):
        (tmp_path / "m.onnx").write_bytes(models.times(times))
        return server.command("add", name, "1", tmp_path / "m.onnx", *flags, status=status).stderr

    add(1)
    add(1)
    assert "--replace" in add(2, status=1)
    example = {"inputs": {"x": [1]}, "tolerance": 0.6}
    ok(api.put(f"/api/models/{name}/examples/e", json=example), 201)
    assert "fails the check 'examples'" in add(2, "--replace", status=1)
    assert factor(api, name) == 1
    add(1.5, "--replace")
    assert factor(api, name) == 1.5


def test_other_content_beneath_an_alias_passes_the_examples_from_any_source(server, api, tcp):
    name = new_name()
    in_folder(server, name, 1, 1)
    ok(api.create(name))
    ok(move(api, name, "1"))
    ok(api.put(f"/api/models/{name}/examples/e", json={"inputs": {"x": [1]}}), 201)
    in_folder(server, name, 1, 2)
    refused(api.post(f"/v2/repository/models/{name}/load"), 409, "'production'", "'examples'")
    assert factor(api, name) == 1

    refused(api.delete(f"/api/sessions/{name}/production"), 409, "'production'")
    ok(api.delete(f"/api/sessions/{name}/1"))
    # No other version quietly stands in for production.
    in_folder(server, name, 2, 2)
    ok(api.create(name, "2"))
    refused(by_default(api, name), 404, "names version '1', which is not served")
    refused(api.create(name), 409, "'examples'")
    task, reply = tcp.call(CREATE, models.times(3), model=name, version="1")
    assert (task, reply["error_type"]) == (ERROR, "conflict_error")
    in_folder(server, name, 1, 1.0001)
    ok(api.create(name))
    assert factor(api, name) == pytest.approx(1.0001)


def test_what_an_alias_or_its_rollback_needs_is_kept(api, tcp):
    name = uploaded(api, "1", "2")
    ok(move(api, name, "2"))
    for label in ("production", "2", "2?force=true"):
        refused(api.delete(f"/api/sessions/{name}/{label}"), 409, "alias 'production'")
    assert tcp.call(DESTROY, model=name, version="2")[1]["error_type"] == "conflict_error"
    session, version = f"/api/sessions/{name}/1", f"/api/models/{name}/versions/1"
    for path, status in ((session, 200), (version, 204)):
        for query in ("", "?force=false"):
            refused(api.delete(path + query), 409, "'production' would roll back", "force=true")
        refused(api.delete(f"{path}?forse=true"), 400, "did you mean 'force'")
        ok(api.delete(f"{path}?force=true"), status)
    assert factor(api, name) == 2


def test_a_model_is_deleted_with_all_that_it_holds_only_by_force(server, api):
    name = api.serve(models.times(4242))
    digest = ok(api.get(f"/api/models/{name}/versions/1"))["digest"]
    ok(api.put(f"/api/models/{name}/examples/e", json={"inputs": {"x": [1]}}), 201)
    refused(api.delete(f"/api/models/{name}"), 409, "force=true")
    ok(api.delete(f"/api/models/{name}?force=true"), 204)
    refused(api.get(f"/api/models/{name}"), 404)
    refused(by_default(api, name), 404)
    assert not (server.data / "content" / digest).exists()


def test_a_move_notices_an_example_that_changes_during_its_check(start, tmp_path):
    checked, changed = tmp_path / "checked", tmp_path / "changed"
    code = f"""
import pathlib, time
from inference.operations import gates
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


def test_a_query_parameter_is_applied_refused_or_reported(api):
    name = uploaded(api, "1", "2")
    ok(move(api, name, "2"))
    rollback = f"/api/models/{name}/aliases/production/rollback"
    refused(api.post(f"{rollback}?if_version=1"), 400, "'if_version'")
    refused(api.post(f"/api/sessions/{name}/1?top=1", json={"x": [1]}), 400, "`top`", "JSON")
    refused(api.upload(name, b"", "3", preset=["cpu", "auto"]), 400, "more than once")
    create = {"model": name, "version": "1", "options": {}}
    refused(api.post("/api/sessions", json=create), 400, "did you mean 'option'")
    reply = api.post(f"/v2/models/{name}/infer?trace=1&a%0D%0Ab=2", json=ONE)
    assert ok(reply)["model_version"] == "2"
    assert reply.headers["X-Ignored"] == "trace,a%0D%0Ab"
    assert api.run(name, {"x": [1], "note": "a"}).headers["X-Ignored"] == "note"
    assert "X-Ignored" not in by_default(api, name).headers
