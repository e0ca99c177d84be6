import subprocess
import sys
from pathlib import Path

from tests.support import models
from tests.support.clients import command, ok

# Generated names would only ever meet a 404.
CONFIG = """
[parameters]
model = "m"
"""


def test_the_schema_is_valid_and_describes_every_route(tmp_path):
    arguments = ("--validate", "--fail-on-warn", "--urlconf", "inference.api.urls")
    schema = command("spectacular", *arguments, "--data-dir", tmp_path).stdout
    assert "/v2/models/{model}/versions/{version}/infer:" in schema
    assert "intra_op_num_threads" in schema


def test_no_generated_request_gets_a_500_or_an_undescribed_reply(start, tmp_path):
    server = start("--swagger-url-path", "/api-docs")
    assert "swagger-ui" in server.api.get("/api-docs", follow_redirects=True).text
    ok(server.api.upload("m", models.times(2, ["N", 4])), 201)
    checks = "not_a_server_error,response_schema_conformance,"
    checks += "content_type_conformance,status_code_conformance"
    run = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{server.url}/api/schema/",
        "--checks",
        checks,
    ]
    run += [
        "-H",
        f"Authorization: Bearer {server.key}",
        "--seed",
        "1",
        "--max-examples",
        "15",
        "--phases",
        "examples,fuzzing",
    ]
    run += ["--suppress-health-check", "all", "--generation-database", "none"]
    destructive = ("--exclude-method", "DELETE", "--exclude-path-regex", "unload$")
    for config, more in ((CONFIG + 'version = "1"\n', destructive), ("", ())):
        (tmp_path / "schemathesis.toml").write_text(config)
        done = subprocess.run([*run, *more], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-6000:]
    assert "Traceback" not in server.log.read_text()
