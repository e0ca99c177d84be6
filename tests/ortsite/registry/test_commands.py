import json
import shlex
import signal

import pytest

from tests.support import models, pipelines, tables
from tests.support.clients import Api, new_name, ok, refused
from tests.support.registry import Model, factor, move, uploaded


def read_all(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def times(tmp_path):
    def times(number):
        return models.write(tmp_path, {f"{number}.onnx": models.times(number)}) / f"{number}.onnx"

    return times


def test_a_release_from_upload_to_rollback(ortsite, api, times):
    name = new_name()
    assert f"{name}/1 is served (" in ortsite("add", name, "1", times(1), "--metric", "auc=0.9").out
    notes = ("--tag", "commit=4f2a", "--metric", "auc=0.925", "--description", "More rows")
    added = ortsite("add", name, "2", times(2), *notes, "--json").json
    assert added == ok(api.get(f"/api/models/{name}/versions/2"))
    assert (added["tags"], added["metrics"]) == ({"commit": "4f2a"}, {"auc": 0.925})
    rows = [line.split() for line in ortsite("compare", name, "2").out.splitlines()]
    assert rows[:4] == [
        [f"{name}/1", f"{name}/2"],
        ["auc", "0.9", "0.925", "+0.025"],
        ["commit", "4f2a"],
        ["description", "More", "rows"],
    ]
    assert "could move" in ortsite("promote", name, "2", "--dry-run").out
    assert "not at '0'" in ortsite("promote", name, "2", "--if-version", "0", status=1).err
    assert factor(api, name) == 1
    assert ortsite("promote", name, "2", "--if-version", "1", "--json").json["previous"] == "1"
    assert factor(api, name) == 2
    ortsite("rollback", name, "--if-version", "1", status=1)
    assert "production is at version 1" in ortsite("rollback", name).out
    assert factor(api, name) == 1
    moves = ortsite("changes", name, "--limit", "2", "--json").json
    assert [each["action"] for each in moves] == ["roll back alias", "move alias"]
    assert "add version" in ortsite("changes", name).out


def test_a_check_that_refuses_gives_its_differences_and_a_status_of_its_own(ortsite, api):
    model = Model(api, models.times(1), models.times(3))
    ok(model.example("one", inputs={"x": [1]}), 201)
    assert "the largest difference is 2" in ortsite("compare", model.name, "2").out
    for more in ((), ("--dry-run",)):
        said = ortsite("promote", model.name, "2", *more, status=3).out
        assert "examples: FAILED" in said
        assert "\n  - one: " in said
        assert said.endswith("add --override examples\n")
    verdict = ortsite("promote", model.name, "2", "--json", status=3).json
    assert [each["check"] for each in verdict["checks"] if each["differences"]] == ["examples"]
    assert factor(api, model.name) == 1
    ortsite("promote", model.name, "2", "--override", "examples")
    assert factor(api, model.name) == 3


def test_both_clients_take_the_same_files_and_give_them_back(run, remote, tmp_path):
    files = models.with_external_data(2) | {"labels.txt": b"a\r\nb", "config.json": b"{}"}
    extra = {"données/" + "x" * 150: b"\0" * 513, "empty": b""}
    folder = models.write(tmp_path / "source", files | extra | {".git/config": b"secret"})
    (archive := tmp_path / "model.zip").write_bytes(models.zipped(files))
    for source, expected in (
        (folder, files | extra),
        (folder / "model.onnx", files),
        (archive, files),
    ):
        for adding, pulling in ((run, remote), (remote, run)):
            adding("add", name := new_name(), "1", source)
            pulling("pull", name, "production", tmp_path / name / "deep")
            assert read_all(tmp_path / name / "deep") == expected


def test_pull_leaves_other_files_alone(ortsite, api, tmp_path):
    name = uploaded(api, "1")
    ortsite("pull", name, "2", tmp_path / "absent", status=1)
    assert list(tmp_path.iterdir()) == []
    ortsite("pull", name, "1", tmp_path)
    assert "is in the way" in ortsite("pull", name, "1", tmp_path, status=1).err
    assert read_all(tmp_path) == {"model.onnx": models.times(1)}


def test_a_pull_that_is_told_to_end_leaves_nothing_in_the_way(remote, api, tmp_path, monkeypatch):
    def interrupted(blocks, folder, names):
        (folder / "model.onnx").touch()
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr("ortsite.registry.pulling.unpack", interrupted)
    remote("pull", uploaded(api, "1"), "1", tmp_path / "out", status=128 + signal.SIGTERM)
    assert list(tmp_path.iterdir()) == []


def test_pull_gives_the_flags_that_make_a_copy_answer_alike(remote, api, tmp_path):
    name, stated = api.serve(tables.named()), {"table": {"columns": ["it's", "b", "a"]}}
    ok(api.patch(f"/api/models/{name}/versions/1", json=stated))
    flags = shlex.split(remote("pull", name, "1", tmp_path).out.partition("Add it with")[2])
    assert remote("add", new_name(), "1", tmp_path, *flags, "--json").json["stated"] == stated


def test_settings_go_with_the_files(ortsite, api, tmp_path):
    name, folder = new_name(), models.write(tmp_path, models.words())
    failed = ortsite("add", name, "1", folder, "--text", '{"pooling": "max"}', status=1)
    assert "'normalize'" in failed.err
    refused(api.get(f"/api/models/{name}"), 404)
    stated = json.dumps({"pooling": "max", "normalize": False})
    assert "It takes text" in ortsite("add", name, "1", folder, "--text", stated).out


def test_replacing_content_drops_what_was_said_of_the_old(run, remote, times):
    name = new_name()
    run("add", name, "1", times(1), "--metric", "auc=0.9")
    again = run("add", name, "1", times(1), "--tag", "a=b", "--json").json
    assert (again["tags"], again["metrics"]) == ({"a": "b"}, {"auc": 0.9})
    assert "own host" in remote("add", name, "1", times(2), "--replace", status=1).err
    new = run("add", name, "1", times(2), "--replace", "--tag", "c=d", "--json").json
    assert (new["tags"], new["metrics"]) == ({"c": "d"}, {})


def test_lists_are_searched_and_followed_through_their_pages(ortsite, api, monkeypatch):
    monkeypatch.setattr("ortsite.client.base.PAGE", 2)
    name = uploaded(api, *"abcde")
    for label, auc in zip("abcd", (0.7, 0.9, 0.8, 0.95), strict=True):
        ortsite("annotate", name, label, "--metric", f"auc={auc}", "--tag", f"{name}=yes")

    def labels(*words):
        return "".join(each["version"] for each in ortsite("list", *words, "--json").json)

    assert labels(name) == "abcde"
    assert labels(name, "--order", "highest:auc", "--limit", "3") == "dbc"
    assert labels("--tag", name, "--metric", "auc>=0.8", "--metric", "auc<0.95") == "bc"
    ortsite("annotate", name, "b", "--remove-tag", name, "--description", "Two\nlines \x1b[2J")
    assert labels("--tag", name) == "acd"
    assert "Two lines \\x1b[2J" in ortsite("list", name).out
    assert "\x1b" not in ortsite("list", name, "b").out
    assert name in [each["name"] for each in ortsite("list", "--json").json]


def test_a_removal_that_is_refused_changes_nothing(ortsite, api):
    name = uploaded(api, "1", "2", "3")
    ok(move(api, name, "2"))
    assert "alias 'production'" in ortsite("remove", name, "2", status=1).err
    assert "--force" in ortsite("remove", name, "1", status=1).err
    assert "--force" in ortsite("remove", name, status=1).err
    for label in ("", "..", "../aliases/production"):
        assert "cannot name" in ortsite("remove", name, label, "--force", status=1).err
    assert [factor(api, name, label) for label in "123"] == [1, 2, 3]
    assert ortsite("remove", name, "latest").out == f"{name}/3 is removed\n"
    ortsite("remove", name, "1", "--force")
    assert ok(api.get(f"/api/models/{name}"))["versions"] == ["2"]
    ortsite("remove", name, "--force")
    assert ortsite("list", name, "--json", status=1).json["error_type"] == "not_found_error"


def test_a_key_from_its_making_to_its_revoking(ortsite, site):
    name = new_name()
    secret = ortsite(
        "key", name, "--scope", "read", "--expires-at", "2999-01-01T00:00Z"
    ).out.strip()
    assert "expires 2999-01-01" in ortsite("key", name, "--update", "--max-concurrent", "2").out
    changed = ortsite("key", secret[:12], "--update", "--expires-at", "none", "--json").json
    assert (changed["expires_at"], changed["max_concurrent"]) == (None, 2)
    assert secret not in ortsite("key", secret, "--revoke", status=1).err
    with Api(site.url, secret) as caller:
        ok(caller.get("/api/models"))
        assert secret[:12] in ortsite("key", "--list").out
        ortsite("key", name, "--revoke")
        refused(caller.get("/api/models"), 401)
    assert secret[:12] not in ortsite("key", "--list").out


def test_a_remote_command_has_only_its_key_s_rights(remote, api, site, times):
    name = uploaded(api, "1")
    key = site.new_key("upload", name)
    remote("add", name, "2", times(2), "--tag", "a=b", key=key)
    remote("promote", name, "2", "--dry-run", key=key)
    assert "scope 'manage'" in remote("promote", name, "2", key=key, status=1).err
    assert "this key is for" in remote("add", "other", "1", times(1), key=key, status=1).err
    assert "--api-key" in remote("list", key="", status=1).err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--metric", "auc=0,93"], "a number, such as 0.93"),
        (["--metric", "auc=nan"], "a number"),
        (["--metric", "auc=1e999"], "a number"),
        (["--metric", "auc="], "a number"),
        (["--tag", "commit"], "NAME=VALUE"),
        (["--tag", "a=1", "--tag", "a=2"], "more than once"),
        (["--tag", "a=1", "--remove-tag", "a"], "both"),
        ([], "something to change"),
    ],
)
def test_notes_that_make_no_sense_are_refused(remote, flags, words):
    assert words in remote("annotate", "m", "1", *flags, status=1).err


def test_a_pipeline_s_definition_is_added_and_pulled(ortsite, api, tmp_path):
    name, step = new_name(), api.serve(models.times(3))
    (tmp_path / "mine.json").write_text(json.dumps(pipelines.chain(step, step)))
    digest = ortsite("add", name, "1", tmp_path / "mine.json", "--json").json["digest"]
    assert factor(api, name) == 9
    assert name in ortsite("remove", step, "--force", status=1).err
    ortsite("pull", name, "1", tmp_path / "out")
    assert ortsite("add", name, "2", tmp_path / "out", "--json").json["digest"] == digest
