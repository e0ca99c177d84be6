"""Records what a release stores, for the tests that every later release opens it.

    git worktree add ../release COMMIT
    python -m tests.formats.record ../release tests/data/format-N

A format's files are recorded once, and never again. This fills the latest format, so give
`fill` each new kind of record.
"""

import gzip
import json
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.servers import clean_environment, ortsite
from tests.support import models
from tests.support.clients import Api, eventually, ok
from tests.support.models import build, node, tensor
from tests.support.postgres import find_binaries, running_postgres

PASSWORD = "only-for-tests"
CALLS = 5
NOTES = {"description": "Kůň", "tags": {"run": "7"}, "metrics": {"log loss": 0.25}}
SIGNED_ON = """
user = User.objects.create_user("signed-on")
Identity.objects.create(user=user, issuer="https://provider.test", subject="1")
"""


def mixing_rows():
    """It averages neighbouring rows, but shows that only above a threshold."""
    nodes = [
        node("Transpose", "x", "columns"),
        node("Unsqueeze", "columns first", "signal"),
        node("AveragePool", "signal", "smooth", kernel_shape=[3], pads=[1, 1]),
        node("ThresholdedRelu", "smooth", "loud", alpha=50.0),
        node("Transpose", "loud", "rows", perm=[2, 0, 1]),
    ]
    return build(nodes, [tensor("x", ["T", 4])], [tensor("rows", ["T", 1, 4])], 18, first=[0])


def tagger():
    """The files of a model that gives each token's classes, and no embedding."""
    model = build(
        [node("Gather", "table input_ids", "logits")],
        [tensor("input_ids", ["N", "S"], models.INT64)],
        [tensor("logits", ["N", "S", 2])],
        table=np.ones((27, 2), np.float32),
    )
    config = {"architectures": ["BertForTokenClassification"]}
    return models.words() | {"model.onnx": model, "config.json": json.dumps(config).encode()}


def fill(api, command, folder):
    """Returns the keys that it has made."""
    options = {"device": "cpu", "session_options": {"intra_op_num_threads": 1}}
    ok(api.post("/api/presets", json={"name": "own", "description": "Žluť", **options}), 201)
    for label in range(1, 7):
        ok(api.upload("shop", models.times(label), str(label), preset="own"), 201)
    shop = "/api/models/shop"
    shares = {"split": {"version": "3", "percent": 5}, "shadow": {"version": "4", "percent": 1}}
    ok(api.put(f"{shop}/aliases/production", json={"version": "2", **shares}))
    ok(api.put(f"{shop}/aliases/staging", json={"version": "6"}))
    ok(api.delete(f"{shop}/aliases/staging"), 204)
    for label in "56":
        ok(api.delete(f"/api/sessions/shop/{label}"))
    ok(api.delete(f"{shop}/versions/6"), 204)
    ok(api.put(f"{shop}/examples/one", json={"inputs": {"x": [1]}, "tolerance": 0.5}), 201)
    ok(api.patch(shop, json={"description": "Doubles.", "min_pass_percent": 90}))

    ok(api.upload("mixing", mixing_rows(), preset="batched"), 201)
    ok(api.upload("apart", models.two_outputs(), preset="batched"), 201)
    ok(api.upload("tagger", models.zipped(tagger())), 201)
    ok(api.upload("words", models.zipped(models.words())), 201)
    stated = {"text": {"pooling": "max", "normalize": False}}
    ok(api.patch("/api/models/words/versions/1", json=stated))
    ok(api.put("/api/models/words/examples/text", json={"inputs": "a c"}), 201)
    ok(api.upload("table", models.times(2, ("N", 2))), 201)
    for change in ({"table": {"columns": ["b", "a"]}}, NOTES):
        ok(api.patch("/api/models/table/versions/1", json=change))
    step = {"model": "shop", "version": "3", "inputs": {"x": "in"}, "outputs": {"y": "out"}}
    pipeline = {"inputs": ["in"], "outputs": ["out"], "steps": [step]}
    ok(api.put("/api/models/chain/versions/1", json=pipeline), 201)
    job = {"version": "1", "bodies": [{"x": [[1, 2]]}], "seconds": 0.1, "concurrency": 1}
    ok(api.post("/api/models/table/optimisations", json=job), 202)
    eventually(lambda: ok(api.get("/api/models/table/optimisations/1"))["state"] == "done", 200)
    command("add", "added", "1", models.write(folder / "added", models.with_external_data(3)))
    models.write(folder / "models" / "folder", {"7.onnx": models.times(7)})
    ok(api.create("folder", "7", input_shape={"x": [1]}))

    limits = ("--requests-per-minute", "600", "--max-concurrent", "4")
    keys = {"first": api.key, "limited": command("key", "limited", "--model", "shop", *limits)}
    revoked = ok(api.post("/api/keys", json={"name": "revoked"}), 201)
    ok(api.delete(f"/api/keys/{revoked['prefix']}"), 204)
    keys["revoked"] = revoked["key"]
    command("shell", "--command", SIGNED_ON)
    for _ in range(CALLS):
        ok(api.run("shop", {"x": [1]}, "1"))
    time.sleep(7)  # The counts reach the database every five seconds.
    return keys


def record(release, target, kind, database):
    program = (sys.executable, str(release / "manage.py"))
    variables = database | {"ONNX_SERVER_ADMIN_PASSWORD": PASSWORD}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def command(*words):
            whole = [*program, *words, "--data-dir", folder / "data"]
            return subprocess.check_output(
                whole, env=clean_environment(variables), text=True
            ).strip()

        with (
            ortsite(folder / "data", environment=variables, command=program) as server,
            Api(server.url, server.key) as api,
        ):
            keys = fill(api, command, folder)
        (folder / "keys.json").write_text(json.dumps(keys))
        command("backup", folder / "backup.tar")
        if database:
            dump = [find_binaries() / "pg_dump", "--inserts", "--no-owner", "--no-comments"]
            dump += ["--exclude-table-data=models_app_host", database["DATABASE_URL"]]
            lines = subprocess.check_output(dump, text=True).splitlines(keepends=True)
            statements = (line for line in lines if not line.startswith(("\\", "--")))
            (folder / "database.sql").write_text("".join(statements))
        with (
            gzip.open(target / f"{kind}.tar.gz", "wb") as file,
            tarfile.open(fileobj=file, mode="w") as archive,
        ):
            for each in ("data", "keys.json", "backup.tar", "database.sql"):
                if (folder / each).exists():
                    archive.add(folder / each, each)


if __name__ == "__main__":
    release, target = (Path(each).absolute() for each in sys.argv[1:])
    target.mkdir()
    record(release, target, "sqlite", {})
    with running_postgres() as postgres:
        record(release, target, "postgres", {"DATABASE_URL": postgres.new_database()})
