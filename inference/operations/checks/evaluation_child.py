"""Runs a model on request bodies. Runs in a child process, so that it disturbs no serving."""

import pickle
import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from inference.codecs.sessions import SessionsExchange
from inference.engine.onnx.runner import Runner
from inference.engine.onnx.runtime import open_session
from inference.errors import ServerError
from inference.schema.options import overlay
from inference.schema.signature import Signature

MOST_RUNS = 5
SECONDS_FOR_REPEATS = 0.05


class Answer(NamedTuple):
    outputs: dict[str, Any]
    seconds: float = 0
    error: str = ""


def evaluate(
    path: str, options: dict[str, Any], gpu: int | None, signature: dict[str, Any], folder: str
) -> Iterator[dict[str, Any]]:
    """Reads a job from `folder`, calls it on the model, and leaves its result there."""
    no_files = {"session_options": {"enable_profiling": False, "optimized_model_filepath": ""}}
    ports = Signature.from_json(signature)
    runner = Runner(open_session(Path(path), overlay(options, no_files), gpu, 1), ports)
    job = pickle.loads(Path(folder, "job").read_bytes())
    Path(folder, "result").write_bytes(pickle.dumps(job(runner, ports)))
    yield {}


def answer_all(runner: Runner, signature: Signature, bodies: Sequence[str]) -> list[Answer]:
    return [_answer(runner, signature, body.encode()) for body in bodies]


def _answer(runner: Runner, signature: Signature, body: bytes) -> Answer:
    timings: list[float] = []
    try:
        tensors = SessionsExchange(signature, body).tensors
        while len(timings) < MOST_RUNS and sum(timings) < SECONDS_FOR_REPEATS:
            started = time.perf_counter()
            outputs = runner.run(tensors, signature.output_names)
            timings.append(time.perf_counter() - started)
        signature.check_outputs(signature.output_names, outputs)
    except ServerError as error:
        return Answer({}, error=error.message)
    return Answer(
        dict(zip(signature.output_names, outputs, strict=True)), statistics.median_low(timings)
    )
