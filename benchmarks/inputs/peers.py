"""Starts the other servers, each from an environment of its own, and on loopback alone."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks import servers
from benchmarks.inputs.timing import JSON, Endpoint

ENVIRONMENTS = servers.ROOT / ".bench"
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "INFINITY_ANONYMOUS_USAGE_STATS": "0",
    "ORT_DISABLE_TELEMETRY": "1",
}


@contextmanager
def infinity(model: Path, path: str, scratch: Path) -> Iterator[Endpoint]:
    """Serves the ONNX file in `model` with infinity's defaults, which fuse it but keep float32."""
    copy = Path(shutil.copytree(model, scratch / f"infinity-{model.name}"))  # It writes there.
    arguments = ["v2", "--model-id", str(copy), "--engine", "optimum", "--device", "cpu"]
    arguments += ["--no-trust-remote-code", "--no-bettertransformer", "--log-level", "warning"]
    arguments += ["--pooling-method", "mean"]  # This engine does not read it from the files.
    variables = {"INFINITY_HOME": str(copy), "HF_HUB_OFFLINE": "1"}
    with _serving("infinity", "infinity_emb", arguments, variables, path, scratch) as endpoint:
        yield endpoint


@contextmanager
def fastapi(module: str, variables: Mapping[str, str], scratch: Path) -> Iterator[Endpoint]:
    """Serves one of this package's applications, with PyTorch, in one process."""
    arguments = [f"benchmarks.inputs.{module}:app", "--no-access-log"]
    with _serving("reference", "uvicorn", arguments, variables, "/", scratch) as endpoint:
        yield endpoint


@contextmanager
def _serving(
    environment: str,
    program: str,
    arguments: Sequence[str],
    variables: Mapping[str, str],
    path: str,
    scratch: Path,
) -> Iterator[Endpoint]:
    executable = ENVIRONMENTS / environment / "bin" / program
    if not executable.exists():
        raise SystemExit(f"{executable} is missing: use `make bench-inputs`")
    port, log = servers.free_port(), scratch / f"{environment}.log"
    command = [str(executable), *arguments, "--host", "127.0.0.1", "--port", str(port)]
    with servers.running(
        command, log, servers.clean_environment({**NO_TELEMETRY, **variables})
    ) as process:
        servers.wait_for_port(port, process, log)
        yield Endpoint(port, process.pid, path, JSON)
