"""gRPC's port: TLS, nginx, the logs, a reload and a stop."""

import queue
import signal
from pathlib import Path

import numpy as np
import pytest

from benchmarks.servers import nginx, ortsite, self_sign
from tests.support import models, needs
from tests.support.clients import Api, command, eventually, traffic
from tests.support.grpc_clients import Code, Grpc, failing, infer_request, outputs_of

ONE = {"x": np.float32([1])}


def test_nginx_carries_calls_and_streams(server, api):
    needs.program("nginx")
    name, large = api.serve(models.times(2)), np.ones(2**21, np.float32)
    with nginx(server.port(), grpc=server.port("grpc")) as proxy:
        for port, authority in zip(
            proxy.grpc_ports, (None, proxy.certificate.read_bytes()), strict=True
        ):
            with Grpc(port, server.key, authority) as grpc:
                for x in (ONE["x"], large):
                    assert np.array_equal(grpc.infer(name, {"x": x})["y"], 2 * x)
                with failing(Code.UNAUTHENTICATED, "needs an API key"):
                    grpc.infer(name, ONE, metadata=[])
                requests = queue.Queue()
                metadata = [*grpc.metadata, ("triton_grpc_error", "true")]
                replies = grpc.stub.ModelStreamInfer(iter(requests.get, None), metadata=metadata)
                for _ in range(2):
                    requests.put(infer_request(name, ONE))
                    assert outputs_of(next(replies).infer_response)["y"] == [2]
                requests.put(infer_request("absent", ONE))
                with failing(Code.NOT_FOUND):
                    next(replies)
                requests.put(None)


@pytest.mark.slow
def test_tls_the_logs_a_reload_and_a_stop(tmp_path):
    self_sign(tmp_path)
    certificate, log = tmp_path / "cert.pem", tmp_path / "access.log"
    flags = ["--grpc-port", "0", "--https-cert", certificate, "--https-key", tmp_path / "key.pem"]
    flags += ["--processes", "1", "--access-log-file", log, "--log-level", "debug"]
    with (
        ortsite(tmp_path / "data", *map(str, flags)) as server,
        Api(server.url, server.key) as api,
        Grpc(server.port("grpcs"), server.key, certificate.read_bytes()) as grpc,
    ):
        name = api.serve(models.times(2))
        large, forwarded = np.ones(2**21, np.float32), ("x-forwarded-for", "203.0.113.9")
        assert grpc.infer(name, {"x": large}, metadata=[*grpc.metadata, forwarded])["y"].min() == 2
        assert f" 203.0.113.9 gRPC 'ModelInfer {name}/1' 200 " in log.read_text()
        with Grpc(server.port("grpcs"), server.key) as plain, failing(Code.UNAVAILABLE):
            plain.infer(name, ONE)

        (old,) = server.workers()
        assert "cygrpc" not in Path(f"/proc/{old.pid}/maps").read_text()
        with traffic(api, lambda _: grpc.infer(name, ONE)["y"][0]) as answers:
            server.process.send_signal(signal.SIGHUP)
            eventually(lambda: old not in server.workers(), 60)
        assert set(answers) == {2}

        requests = queue.Queue()
        replies = grpc.stub.ModelStreamInfer(iter(requests.get, None), metadata=grpc.metadata)
        requests.put(infer_request(name, ONE))
        assert outputs_of(next(replies).infer_response)["y"] == [2]
        server.process.terminate()
        with failing(Code.UNAVAILABLE, "open the stream again"):
            next(replies)
        requests.put(None)
        assert server.process.wait(60) == 0
    assert server.log.read_text().partition("curl ")[2].partition("\n\n")[2].count(server.key) == 0
    assert "Traceback" not in server.log.read_text()


@pytest.mark.slow
def test_tls_needs_a_certificate(tmp_path):
    flags = ("--data-dir", tmp_path, "--grpc-port", "0", "--grpc-tls", "true")
    assert "gRPC over TLS needs --https-cert" in command("serve", *flags, status=1).stderr
