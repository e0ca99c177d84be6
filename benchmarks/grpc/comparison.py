"""Times each server in turn with h2load, after checking its answer."""

import re
import statistics
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks import models, servers
from benchmarks.bare import expected_outputs
from benchmarks.cases import CASES
from benchmarks.report import number
from benchmarks.scale import client_for
from inference.system.resources import usable_cpus
from tests.support.grpc_clients import Grpc, infer_request

NAMES = ("tiny", "tabular1000", "echo")
BASELINES = ("threads", "asyncio")
HEADINGS = ("Case", "grpcio, threads", "grpcio, asyncio", "ortsite", "Of the faster", "Target")
TARGET = 0.85
METHOD = "/inference.GRPCInferenceService/ModelInfer"


def h2load(port: int, key: str, body: Path, connections: int, seconds: float) -> float:
    """Returns calls a second, with one at a time on each connection."""
    command = ["h2load", f"-c{connections}", f"-D{seconds}", f"-d{body}"]
    for header in (
        "content-type: application/grpc",
        "te: trailers",
        f"authorization: Bearer {key}",
    ):
        command += ["-H", header]
    command.append(f"http://127.0.0.1:{port}{METHOD}")
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    if not (counts := re.search(r"(\d+) succeeded, 0 failed", output)):
        raise RuntimeError(f"calls to port {port} failed:\n{output}")
    return int(counts[1]) / seconds


def _start_baseline(stack: ExitStack, kind: str, model_dir: Path, folder: Path) -> int:
    """It has as many processes as ortsite has, on one port."""
    port = servers.free_port()
    command = [sys.executable, "-m", "benchmarks.grpc.baseline", kind, str(port), str(model_dir)]
    for log in (folder / f"{kind}{at}.log" for at in range(usable_cpus())):
        process = stack.enter_context(servers.running(command, log, servers.clean_environment()))
        while "ready" not in log.read_text():
            if process.poll() is not None:
                raise RuntimeError(f"the baseline did not start:\n{log.read_text()}")
            time.sleep(0.05)
    return port


def measure_grpc(
    model_dir: Path, folder: Path, seconds: float, rounds: int, connections: int
) -> Iterator[list[str]]:
    with ExitStack() as stack:
        on_cpu = {"CUDA_VISIBLE_DEVICES": ""}
        server = stack.enter_context(
            servers.ortsite(folder / "data", "--grpc-port", "0", environment=on_cpu)
        )
        api = stack.enter_context(client_for(server))
        ports = [_start_baseline(stack, kind, model_dir, folder) for kind in BASELINES]
        ports.append(server.port("grpc"))
        for name in NAMES:
            model, tensors = CASES[name].model, CASES[name].make_tensors()
            path, body = models.ensure(model_dir, model), folder / "body"
            api.put(f"/api/models/{model}/versions/1", content=path.read_bytes()).raise_for_status()
            message = infer_request(model, tensors, model_version="1").SerializeToString()
            body.write_bytes(struct.pack(">BI", 0, len(message)) + message)
            for port in ports:
                with Grpc(port, server.key) as client:
                    answer = client.infer(model, tensors)
                for output, wanted in expected_outputs(path, tensors).items():
                    np.testing.assert_allclose(answer[output], wanted, rtol=1e-3, atol=1e-4)
                h2load(port, server.key, body, connections, 1)  # Each process loads the model.
            timed = [
                [h2load(port, server.key, body, connections, seconds) for port in ports]
                for _ in range(rounds)
            ]
            _check_none_refused(api.get("/metrics").text)
            *theirs, ours = map(statistics.median, zip(*timed, strict=True))
            share = ours / max(theirs)
            verdict = f"{TARGET:.0%}, {'met' if share >= TARGET else 'missed'}"
            yield [name, *map(number, theirs), number(ours), f"{share:.0%}", verdict]


def _check_none_refused(metrics: str) -> None:
    """h2load takes any reply for a success. A 504 is a call that it left behind as it stopped."""
    counts = re.findall(r'^ortsite_requests_total\{.*status="(\d+)".*\} (\S+)$', metrics, re.M)
    if any(float(count) for status, count in counts if status not in ("200", "504")):
        raise RuntimeError(f"ortsite refused some calls: {counts}")
