"""A GPU that another program has filled is never given up for the CPU."""

from contextlib import ExitStack

import pytest

from tests.gpu import models
from tests.gpu.hosts import kill
from tests.gpu.models import rows
from tests.support.clients import eventually, ok, refused

pytestmark = pytest.mark.long


def answers(server):
    return all(ok(server.api.run("wide", rows(1))) == {"y": [[1]]} for _ in range(8))


def assert_is_not_ready_and_says_why(server):
    refused(server.api.run("wide", rows(1)), 503, "GPU 0 cannot be reached", "out of memory")
    eventually(lambda: "GPU 0 cannot be reached" in server.readiness().text)
    assert server.readiness().status_code == 503
    assert "out of memory" in server.log.read_text()


def test_a_server_waits_for_its_gpu_after_each_kind_of_start(host, tmp_path):
    with host.server(tmp_path / "data", processes=1) as server:
        server.serve_all(wide=(models.wide(), "auto"))
        assert answers(server)
        (process,) = server.model_processes()
        kill(process)
        with host.other_program():
            assert_is_not_ready_and_says_why(server)
            eventually(lambda: "cannot be reached" in server.admin("wide"))
            (worker,) = server.workers()
            kill(worker)
            assert_is_not_ready_and_says_why(server)
        server.wait_until_ready()
        assert answers(server)

    with ExitStack() as full:
        full.enter_context(host.other_program())
        with host.server(tmp_path / "data", server.api.key) as server:
            assert_is_not_ready_and_says_why(server)
            assert server.session("wide")["device"].startswith("cuda:0")
            full.close()
            server.wait_until_ready()
            assert answers(server)


def test_doctor_tells_a_gpu_that_works_from_one_that_is_full(host, tmp_path):
    report = host.command("doctor", "--data-dir", tmp_path)
    assert f"cuda:0: works ({host.name}" in report
    assert "`auto` uses: cuda" in report
    with host.other_program():
        report = host.command("doctor", "--data-dir", tmp_path, status=1)
    assert "cuda:0: not usable just now" in report
    assert "out of memory" in report
