"""A command that is run as another user, or on another database, leaves a server unharmed."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from benchmarks.servers import ORTSITE, clean_environment, ortsite
from tests.support import models, needs
from tests.support.clients import Api, command, ok

pytestmark = pytest.mark.long

SERVER_S_USER, STRANGER = 65534, 65533


def as_user(user):
    """It may read, and only read, any file: Python may well be installed in root's home."""
    rights = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    return ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", *rights, *ORTSITE]


@pytest.fixture
def postgres(new_database):
    return lambda: new_database() or needs.lacking("programs", "Postgres is not installed")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as several users")
def test_root_s_commands_act_as_the_server_s_user(tmp_path):
    model = models.write(tmp_path, {"m.onnx": models.times(3)}) / "m.onnx"
    model.chmod(0o600)
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, SERVER_S_USER, SERVER_S_USER)
        data = Path(folder, "data")
        with ortsite(data, command=as_user(SERVER_S_USER)) as server:
            key = command("key", "ci", "--scope", "manage", "--data-dir", data).stdout.strip()
            command("add", "m", "1", model, "--data-dir", data)
            command("backup", tmp_path / "backup.tar", "--data-dir", data)
            stranger = subprocess.run(
                [*as_user(STRANGER), "key", "k", "--data-dir", data],
                env=clean_environment(),
                capture_output=True,
                text=True,
            )
            assert f"belongs to user {SERVER_S_USER}" in stranger.stderr
            assert {path.lstat().st_uid for path in data.rglob("*")} == {SERVER_S_USER}
            with Api(server.url, key) as api:
                assert ok(api.run("m", {"x": [1]})) == {"y": [3]}
                api.remove("m")


def test_a_command_on_another_database_is_refused(start, postgres, tmp_path):
    database = postgres()
    server = start(environment=database)
    commands = (["key", "k"], ["backup", tmp_path / "b.tar"], ["restore", "b.tar"], ["migrate"])
    for words in commands:
        refusal = command(*words, "--data-dir", server.data, status=1).stderr
        assert "belongs to another database" in refusal
        assert database["DATABASE_URL"].rpartition("@")[2] in refusal
    other = command("key", "k", "--data-dir", server.data, environment=postgres(), status=1)
    assert "belongs to another database" in other.stderr
    assert not (server.data / "db.sqlite3").exists()
    ok(server.api.get("/api/sessions"))

    by_name = {"DATABASE_URL": database["DATABASE_URL"].replace("127.0.0.1", "localhost")}
    key = command("key", "k", "--data-dir", server.data, environment=by_name).stdout.strip()
    with Api(server.url, key) as api:
        ok(api.get("/api/sessions"))


def test_a_folder_changes_databases_by_a_restore_or_as_the_refusal_says(postgres, tmp_path):
    data, model = tmp_path / "data", models.write(tmp_path / "m", {"m.onnx": models.times(3)})
    added = command("add", "m", "1", model, "--data-dir", data).stdout
    assert f"stored in {data}, where no server is running" in added
    assert "is served" not in added
    command("backup", tmp_path / "b.tar", "--data-dir", data)
    database = postgres()
    command("restore", "absent.tar", "--data-dir", data, environment=database, status=1)
    assert "no server is running" in command("key", "k", "--data-dir", data).stderr
    command("restore", tmp_path / "b.tar", "--data-dir", data, environment=database)
    assert f"delete {data / 'run'}" in command("key", "k", "--data-dir", data, status=1).stderr
    shutil.rmtree(data / "run")
    command("key", "k", "--data-dir", data)
