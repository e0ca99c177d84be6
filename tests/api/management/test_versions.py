"""A version's notes, the search for them, and the download of its files."""

import io
import json
import tarfile

import pytest

from tests.support import models
from tests.support.clients import Api, new_name, ok, refused
from tests.support.registry import Model, uploaded


def annotate(api, name, label="1", **notes):
    return api.patch(f"/api/models/{name}/versions/{label}", content=json.dumps(notes))


def upload_with(api, name, content, details, label="1"):
    start = json.dumps(details).encode()
    return api.upload(name, start + content, label, json_length=len(start))


def test_notes_merge_and_each_change_is_recorded(api):
    name = uploaded(api, "1")
    ok(annotate(api, name, description="a\nb", tags={"x": "1", "y": ""}, metrics={"0": 1e300}))
    for _ in range(2):
        version = ok(annotate(api, name, tags={"x": None, "z": "007"}, metrics={"auc": 1}))
    assert version["description"] == "a\nb"
    assert version["tags"] == {"y": "", "z": "007"}
    assert version["metrics"] == {"0": 1e300, "auc": 1}
    last, _ = ok(api.get("/api/changes", params={"model": name, "action": "annotate version"}))
    assert (last["before"]["tags"], last["after"]["tags"]) == ({"x": "1", "y": ""}, version["tags"])


@pytest.mark.parametrize(
    ("notes", "words"),
    [
        ({"metrics": {"auc": "0.9"}}, "metrics['auc']: expected a number"),
        ({"metrics": {"auc": True}}, "expected a number"),
        ({"metrics": {"auc": float("nan")}}, "expected a number"),
        ({"metrics": {"auc": 10**400}}, "expected a number"),
        ({"metrics": {"a>b": 1}}, "cannot be a name"),
        ({"tags": {"": "a"}}, "cannot be a name"),
        ({"tags": {"a\0": "a"}}, "cannot be a name"),
        ({"tags": {"a": "\ud800"}}, "one line"),
        ({"tags": {"a": True}}, "expected a string"),
        ({"tags": None}, "expected an object"),
        ({"tags": {str(number): "" for number in range(201)}}, "at most 200 tags"),
        ({"description": "\0"}, "NUL"),
        ({"description": "a", "preset": "cpu"}, "either"),
    ],
)
def test_bad_notes_are_refused_and_store_nothing(api, notes, words):
    name = new_name()
    if "preset" not in notes:
        refused(upload_with(api, name, models.times(1), notes), 400, words)
        refused(api.get(f"/api/models/{name}"), 404)
    refused(annotate(api, uploaded(api, "1"), **notes), 400, words)


def test_a_length_that_is_not_the_json_s_is_refused(api):
    reply = api.upload(new_name(), models.times(1), json_length=5)
    refused(reply, 400, "json_length")


def test_a_key_that_may_upload_writes_notes_but_changes_no_answer(api, site):
    name, content = new_name(), models.zipped(models.words())
    stated = {"text": {"pooling": "max", "normalize": False}}
    with Api(site.url, site.new_key("upload")) as job, Api(site.url, site.new_key("infer")) as web:
        ok(upload_with(job, name, content, stated), 201)
        assert ok(upload_with(job, name, content, stated | {"tags": {"a": "b"}}))["tags"]
        other = {"text": {"pooling": "cls", "normalize": False}}
        refused(upload_with(job, name, content, other), 403, "manage")
        refused(upload_with(job, name, content, {"text": None}), 403, "manage")
        refused(annotate(job, name, **other), 403, "manage")
        refused(annotate(job, name, preset="cpu"), 403, "manage")
        ok(annotate(job, name, metrics={"auc": 0.5}))
        refused(annotate(web, name, metrics={"auc": 0.5}), 403, "upload")


@pytest.fixture(scope="module")
def searched(api):
    name = uploaded(api, *"abcd")
    ok(annotate(api, name, "a", description="Große Probe", metrics={"auc": 0.9}))
    ok(annotate(api, name, "b", tags={"run": "r?id=7", "7": "x"}, metrics={"auc": -1e-3}))
    ok(annotate(api, name, "c", tags={"run": "R?id=7"}, metrics={"auc": 0.9, "log loss": 2}))
    ok(api.delete(f"/api/sessions/{name}/d"))
    return name


@pytest.mark.parametrize(
    ("query", "labels"),
    [
        ({}, "abcd"),
        ({"search": "PROBE grosse"}, "a"),
        ({"search": "r?id"}, "bc"),
        ({"tag": "run=r?id=7"}, "b"),
        ({"tag": ["run", "7"]}, "b"),
        ({"metric": "auc"}, "abc"),
        ({"metric": ["auc>=0.9", "log loss < 3"]}, "c"),
        ({"metric": "auc!=0.9"}, "b"),
        ({"served": "false"}, "d"),
        ({"order": "newest"}, "dcba"),
        ({"order": "highest:auc"}, "cabd"),
        ({"order": "lowest:auc"}, "bcad"),
    ],
)
def test_a_search_gives_the_same_whole_and_a_page_at_a_time(api, searched, query, labels):
    path = f"/api/models/{searched}/versions"
    whole = api.get(path, params=query)
    assert "".join(each["version"] for each in ok(whole)) == labels
    assert not {"link", "x-ignored"} & {*whole.headers}
    pages = [api.get(path, params=query | {"limit": 1})]
    while pages[-1].links:
        pages.append(api.get(pages[-1].links["next"]["url"]))
    assert [ok(page) for page in pages] == [[each] for each in whole.json()]


@pytest.mark.parametrize(
    "query",
    [
        "metric=auc>high",
        "tag=a>b",
        "order=best",
        "limit=0",
        "after=x",
        "limit=1&limit=2",
        "tag=%00",
    ],
)
def test_a_search_that_makes_no_sense_is_refused(api, query):
    refused(api.get(f"/api/versions?{query}"), 400, query.partition("=")[0])


def test_a_search_covers_only_the_key_s_models(api, site, searched):
    with Api(site.url, site.new_key("read", own := uploaded(api, "1"))) as limited:
        assert [each["model"] for each in ok(limited.get("/api/versions"))] == [own]
        assert ok(limited.get("/api/versions", params={"search": "probe"})) == []


def test_a_comparison_has_both_sides_notes(api):
    model = Model(api, models.times(1), models.times(2))
    ok(annotate(api, model.name, "2", metrics={"auc": 0.9}))
    ok(model.example("one", inputs={"x": [1]}), 201)
    result = ok(api.post(f"{model.url}/compare", json={"b": {"version": "latest"}}))
    assert result["a"] == {"version": "1", "description": "", "tags": {}, "metrics": {}}
    assert (result["b"]["version"], result["b"]["metrics"]) == ("2", {"auc": 0.9})


def test_a_download_is_the_files_and_uploads_again_as_the_same_version(api):
    files = models.with_external_data(2) | {"notes/é.txt": b"a\r\n"}
    name = api.serve(models.zipped(files))
    reply = api.get(f"/api/models/{name}/versions/production/files")
    with tarfile.open(fileobj=io.BytesIO(reply.content)) as archive:
        assert {each.name: archive.extractfile(each).read() for each in archive} == files
    assert reply.headers["x-model-version"] == "1"
    assert (
        ok(api.upload(new_name(), reply.content), 201)["digest"] == reply.headers["x-model-digest"]
    )


def test_a_download_needs_the_scope_upload_and_whole_files(api, site):
    name = api.serve(models.zipped({"model.onnx": models.times(1), "own": new_name().encode()}))
    path = f"/api/models/{name}/versions/1"
    for key in (site.new_key("infer"), site.new_key("manage", "other")):
        with Api(site.url, key) as caller:
            refused(caller.get(f"{path}/files"), 403)
    (site.data / "content" / ok(api.get(path))["digest"] / "own").write_bytes(b"?")
    refused(api.get(f"{path}/files"), 409, "do not match their digest")
    api.remove(name)


def test_a_nested_label_that_ends_in_files_keeps_its_address(api, site):
    name = new_name()
    models.write(site.models / name, {"2024/files/model.onnx": models.times(2)})
    ok(api.create(name, "2024/files"))
    path = f"/api/models/{name}/versions/2024/files"
    assert ok(api.get(path))["version"] == "2024/files"
    assert ok(annotate(api, name, "2024/files", description="Old"))["description"] == "Old"
    assert api.get(f"{path}/files").headers["x-model-version"] == "2024/files"
    refused(Api(site.url).get(path), 401)
    refused(Api(site.url, site.new_key("infer")).delete(path), 403)
    assert api.delete(f"{path}?stop=true&force=true").status_code == 204
    refused(api.get(path), 404)
