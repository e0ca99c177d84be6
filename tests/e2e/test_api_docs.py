"""The OpenAPI file and Swagger UI, on a real server."""

import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import models
from tests.support.clients import ok


def test_swagger_ui_loads_from_this_host_alone(page):
    page.get_by_role("link", name="API docs").click()
    expect(page.get_by_text("Upload and serve an .onnx file")).to_be_visible(timeout=30_000)


def test_swagger_at_springdoc_s_path(start):
    api = start("--swagger-url-path", "/v3/api-docs", "--processes", "1").api
    assert "swagger-ui" in api.get("/v3/api-docs", follow_redirects=True).text


# Generated names would only ever meet a 404.
CONFIG = """
[parameters]
model = "m"
"""


@pytest.mark.long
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
