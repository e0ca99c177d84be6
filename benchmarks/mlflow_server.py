"""MLflow's own servers, from the environment that `make .bench/mlflow/installed` makes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.servers import ROOT, clean_environment, free_port, running, wait_for_port

BIN = ROOT / ".bench" / "mlflow" / "bin"


def environment() -> dict[str, str]:
    """Puts that environment's programs first, with their telemetry off."""
    return clean_environment(
        {
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "PYTHONPATH": "",
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "MLFLOW_MODEL_CATALOG_URI": "",
            "DO_NOT_TRACK": "1",
            "ORT_DISABLE_TELEMETRY": "1",
        }
    )


@contextmanager
def mlflow_server(model: Path, workers: int = 1) -> Iterator[str]:
    """Serves a saved model's folder, and gives the base address."""
    port, log = free_port(), model.with_name(f"{model.name}.log")
    command = [str(BIN / "mlflow"), "models", "serve", "--model-uri", str(model)]
    command += ["--env-manager", "local", "--port", str(port), "--workers", str(workers)]
    with running(command, log, environment(), model.parent) as process:
        wait_for_port(port, process, log)
        yield f"http://127.0.0.1:{port}"


@contextmanager
def tracking_server(folder: Path) -> Iterator[str]:
    """Keeps runs and traces in that folder, and gives the base address."""
    port, log = free_port(), folder / "tracking.log"
    command = [str(BIN / "mlflow"), "server", "--backend-store-uri", "sqlite:///tracking.db"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    variables = environment() | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with running(command, log, variables, folder) as process:
        wait_for_port(port, process, log)
        yield f"http://127.0.0.1:{port}"
