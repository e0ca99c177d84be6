"""How long a server takes to be ready, with one small model and with many."""

import statistics
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import httpx
import onnx

from benchmarks import models, servers
from benchmarks.scale import Row

MANY = 40
ROUNDS = 3
WAYS = ("a model folder", "files")
TARGETS = {"First start": 2.5, "Restart": 1.5}


def measure_start_up(model_dir: Path, folder: Path) -> Iterator[Row]:
    _seconds_until_ready(folder / "unmeasured", [], 0)  # This compiles and reads in the code.
    for way in WAYS:
        given = {count: _write_models(folder / f"{way} {count}", way, count) for count in (1, MANY)}
        took: dict[tuple[str, int], list[float]] = {key: [] for key in product(TARGETS, given)}
        for number, count, start in product(range(ROUNDS), given, TARGETS):
            data = folder / f"data of {way} {count} {number}"
            took[start, count].append(_seconds_until_ready(data, given[count], count))
        for start, target in TARGETS.items():
            one, many = (statistics.median(took[start, count]) for count in given)
            figures = f"{one:.2f} s, {many:.2f} s ({many / one:.2f}x; the target is {target}x)"
            yield f"{start} from {way}, until ready: 1 model, {MANY} models", figures


def _write_models(folder: Path, way: str, count: int) -> list[str]:
    """Returns the arguments that serve them. No two have the same content, or share a check."""
    model, paths = models.tiny(), []
    for number in range(count):
        name = model.doc_string = f"m{number}"
        paths.append(folder / (f"{name}.onnx" if way == "files" else f"{name}/1/model.onnx"))
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        onnx.save(model, paths[-1])
    if way == "files":
        return list(map(str, paths))
    return ["--model-dir", str(folder), "--prepare-model", "*"]


def _seconds_until_ready(data: Path, arguments: list[str], count: int) -> float:
    # An installed copy has its bytecode.
    variables = {"PYTHONDONTWRITEBYTECODE": "", "CUDA_VISIBLE_DEVICES": ""}
    with httpx.Client(timeout=servers.START_SECONDS) as client:
        started = time.perf_counter()
        with servers.ortsite(
            data, *arguments, "--anonymous", "infer", environment=variables
        ) as server:
            while not client.get(f"{server.url}/v2/health/ready").is_success:
                if time.perf_counter() - started > servers.START_SECONDS:
                    raise RuntimeError(f"ortsite did not become ready:\n{server.log.read_text()}")
                time.sleep(0.02)
            took = time.perf_counter() - started
            for number in range(count):
                url = f"{server.url}/api/sessions/m{number}/1"
                client.post(url, json={"input": [[1, 2, 3, 4]]}).raise_for_status()
    return took
