"""What can be checked of the files in docker/ and .github/ with no Docker and no cluster."""

import json
import os
import re
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from benchmarks.servers import ROOT
from docker import move_runtime
from ortsite.flags import FLAGS
from tests.support import needs

DOCKER = ROOT / "docker"


def run(program, *arguments, status=0, **variables):
    path = f"{Path(needs.program('shellcheck')).parent}:{os.environ['PATH']}"  # for actionlint
    command = [needs.program(program), *arguments]
    done = subprocess.run(
        command, cwd=ROOT, env={"PATH": path, **variables}, capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_the_linters_find_nothing():
    assert run("hadolint", "docker/Dockerfile") == ""
    assert run("shellcheck", ".ci/run", *DOCKER.glob("*.sh")) == ""
    assert run("actionlint", ".github/workflows/ci.yml") == ""


def test_all_that_the_image_copies_is_there_and_is_not_ignored():
    lines = re.findall(r"^COPY (?!--from)(.*) \S+$", (DOCKER / "Dockerfile").read_text(), re.M)
    copied = {source for line in lines for source in line.split()}
    assert copied == set(re.findall(r"!(.*)", (DOCKER / "Dockerfile.dockerignore").read_text()))
    assert all((ROOT / source).exists() for source in copied)


def test_the_images_the_pins_and_the_docs_name_the_same_runtime():
    dockerfile, page = (ROOT / path for path in (move_runtime.DOCKERFILE, move_runtime.DOCS))
    pins = re.findall(r"^onnxruntime\S+", (ROOT / "requirements.txt").read_text(), re.M)
    assert len(pins) == 2
    for pin in pins:
        assert f"ORTSITE_RUNTIME={pin}\n" in dockerfile.read_text()
        assert f"`{pin}`" in page.read_text()
    assert move_runtime.documented(page.read_text(), dockerfile.read_text()) == page.read_text()


def test_compose_has_no_default_password_and_trusts_only_its_proxy():
    files = ("-f", "docker/compose.yaml", "-f", "docker/compose.gpu.yaml", "--env-file", os.devnull)
    assert "choose a password" in run("docker-compose", *files, "config", status=1)
    config = run("docker-compose", *files, "config", "--format", "json", POSTGRES_PASSWORD="a@b")
    services = json.loads(config)["services"]
    ortsite, proxy = services["ortsite"], services["nginx"]["networks"]["default"]
    assert ortsite["environment"]["ONNX_SERVER_TRUSTED_PROXY"] == proxy["ipv4_address"]
    upstream = f"server ortsite:{ortsite['environment']['ONNX_SERVER_GRPC_PORT']} "
    assert upstream in (DOCKER / "nginx-grpc.conf").read_text()
    sites = "".join(file.read_text() for file in DOCKER.glob("nginx*.conf"))
    published = {str(each["target"]) for each in services["nginx"]["ports"]}
    assert published == set(re.findall(r"^ +listen (\d+)", sites, re.M))
    assert [name for name in services if "ports" in services[name]] == ["nginx"]
    assert (ortsite["image"], ortsite["build"]["args"]) == ("ortsite:cuda13", {"VARIANT": "cuda13"})
    assert ortsite["deploy"]["resources"]["reservations"]["devices"][0]["driver"] == "nvidia"


@pytest.mark.parametrize(("variant", "gpus"), [("cpu", None), ("gpu", "1")])
def test_the_manifests_fit_kubernetes_schemas(variant, gpus):
    text = run("kubectl", "kustomize", f"docker/kubernetes/{variant}")
    objects = {each["kind"]: each for each in yaml.safe_load_all(text)}
    assert len(objects) == 4
    for each in objects.values():
        kubernetes_validate.validate(each, "1.34", strict=True)
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    assert container["resources"]["limits"].get("nvidia.com/gpu") == gpus
    ports = {each["name"]: str(each["containerPort"]) for each in container["ports"]}
    assert {each["targetPort"] for each in objects["Service"]["spec"]["ports"]} == ports.keys()
    assert {"name": "ONNX_SERVER_GRPC_PORT", "value": ports["grpc"]} in container["env"]
    pause = int(container["lifecycle"]["preStop"]["exec"]["command"][1])
    assert pod["terminationGracePeriodSeconds"] > pause + int(FLAGS["request_timeout"].default)

    container["livenesProbe"] = {}
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(objects["Deployment"], "1.34", strict=True)
