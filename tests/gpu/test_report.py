"""The report that `make test-gpu` writes."""

import socket
import subprocess
import sys
import time

import pytest

from benchmarks.gpu_report import run_until, without_private_words
from benchmarks.servers import ROOT, clean_environment
from benchmarks.simulated_gpu import errors
from tests.gpu.hosts import SimulatedHost


def test_it_has_no_key_password_or_host_name(site, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "rack7")
    failure = str(errors.illegal_address()).replace("=host", "=rack7.example.com")
    text = without_private_words(f"{site.key}\nPassword:  hunter2\n{failure}\non rack7, {ROOT}/x")
    for secret in (site.key[-8:], "hunter2", "rack7", "example.com", str(ROOT)):
        assert secret not in text
    assert "CUDA failure 700" in text


@pytest.mark.long
def test_a_part_that_takes_too_long_is_stopped_and_has_failed():
    waiting = [sys.executable, "-c", "import time; time.sleep(600)"]
    has_passed, output = run_until(time.monotonic(), waiting)
    assert not has_passed
    assert output.endswith("its time was up.")


@pytest.mark.slow
def test_with_a_gpu_that_does_not_work_it_fails_and_says_why(tmp_path):
    host, report = SimulatedHost(tmp_path / "gpus", architecture=100), tmp_path / "report.md"
    command = [sys.executable, "-m", "benchmarks.gpu_report", "--output", report]
    done = subprocess.run(command, env=clean_environment(host.environment), cwd=ROOT)
    assert done.returncode == 1
    for words in ("driver: simulated", "onnxruntime", "Doctor: FAILED", "sm_100"):
        assert words in report.read_text()
    assert "## Tests" not in report.read_text()
