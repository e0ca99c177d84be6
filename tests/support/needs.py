"""What some tests need of the machine. ORTSITE_TEST_REQUIRE names those that may not be skipped."""

import os

import pytest

from benchmarks import mlflow_server, models
from benchmarks.servers import find_program
from inference.engine.onnx import runtime

RUNTIME = tuple(map(int, runtime.VERSION.split(".")[:2]))
LACKING_TYPES = ["float8e8m0"] if RUNTIME <= (1, 26) else []  # in the cuda12 image


def is_required(name):
    return name in os.environ.get("ORTSITE_TEST_REQUIRE", "").split(",")


def lacking(name, reason):
    (pytest.fail if is_required(name) else pytest.skip)(reason)


def program(name):
    return find_program(name) or lacking("programs", f"{name} is not installed; see .ci/run")


def from_hub(fetch, *arguments):
    try:
        return fetch(*arguments)
    except Exception as error:
        return lacking("hub", f"huggingface.co did not give the files: {error!r}")


def minilm():
    return from_hub(models.minilm)


def mlflow():
    if not (mlflow_server.BIN / "mlflow").exists():
        lacking("mlflow", "`make test-mlflow` installs MLflow and the trainers")
