"""`ortsite score` beside the bare runtime, and CSV beside MLflow's scoring server."""

import json
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks import mlflow_server, models, servers
from benchmarks.bare import bare_rate, expected_outputs
from benchmarks.scale import Row
from inference.schema.element_types import Array
from inference.system.resources import usable_cpus
from inference.wording import size_text

NAMES = [f"feature{at}" for at in range(30)]
ROW_GROUP = 2**20  # as pandas and pyarrow write them
CSV_ROWS, BODY_ROWS = 1_000_000, 10_000
SAVE_FOR_MLFLOW = """
import json, sys, mlflow.onnx, onnx
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema
columns = Schema([ColSpec("float", name) for name in json.loads(sys.argv[3])])
mlflow.onnx.save_model(
    onnx.load(sys.argv[1]), sys.argv[2], signature=ModelSignature(columns), pip_requirements=[],
    onnx_execution_providers=["CPUExecutionProvider"], save_as_external_data=False,
)
"""


def sample(rows: int) -> Array:
    """Noise makes each value distinct, so that no file gains from a dictionary."""
    chance, features = np.random.default_rng(0), models.patients()[0]
    noise = 0.9 + 0.2 * chance.random((rows, len(NAMES)), np.float32)
    return features[chance.integers(len(features), size=rows)] * noise  # type: ignore[no-any-return]


def as_table(values: Array) -> pa.Table:
    return pa.table(list(np.ascontiguousarray(values.T)), NAMES)


def write_parquet(path: Path, values: Array, rows: int) -> None:
    features = as_table(values)
    schema = features.schema.append(pa.field("id", pa.int64()))
    with pq.ParquetWriter(path, schema) as writer:
        for start in range(0, rows, len(values)):
            ids = np.arange(start, min(start + len(values), rows))
            writer.write_table(features.slice(0, len(ids)).append_column("id", [ids]))


def best_bare_rate(model: Path, values: Array) -> float:
    """Returns rows a second, from memory to memory, in the best of several arrangements."""
    cpus = usable_cpus()
    return max(
        rows * bare_rate(model, {"input": values[:rows]}, 1.5, processes, cpus // processes)
        for rows, processes in ((1024, cpus), (16384, cpus), (16384, 1))
    )


def score(*words: object, also: psutil.Process | None = None) -> tuple[float, int, int]:
    """Returns the seconds from start to exit, and the peak memory of it and of `also`."""
    command = [*servers.ORTSITE, "score", "forest", *map(str, words)]
    # An installed package has its bytecode.
    environment = servers.clean_environment({"PYTHONDONTWRITEBYTECODE": ""})
    peaks, started = [0, 0], time.perf_counter()
    with psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL) as run:
        while run.poll() is None:
            for at, process in enumerate((run, also) if also else (run,)):
                with suppress(psutil.Error):
                    family = (process, *process.children(recursive=True))
                    peaks[at] = max(peaks[at], sum(each.memory_info().rss for each in family))
            with suppress(psutil.TimeoutExpired):
                run.wait(0.25)
    assert run.returncode == 0
    return time.perf_counter() - started, peaks[0], peaks[1]


def check_output(path: Path, model: Path, values: Array, rows: int) -> None:
    scored = pq.read_table(path, columns=["id", "probabilities_1"])
    np.testing.assert_array_equal(scored["id"].to_numpy(), np.arange(rows))
    last = np.arange(rows)[-1000:]
    expected = expected_outputs(model, {"input": values[last % len(values)]})["probabilities"]
    np.testing.assert_allclose(
        scored["probabilities_1"].to_numpy()[last], expected[:, 1], atol=1e-5
    )


def measure_scoring(model_dir: Path, folder: Path, rows: int) -> Iterator[Row]:
    model, values = models.ensure(model_dir, "tabular"), sample(min(rows, ROW_GROUP))
    source, output, data = folder / "in.parquet", folder / "out.parquet", folder / "data"
    write_parquet(source, values, rows)
    write_parquet(few := folder / "few.parquet", values[:1], 1)
    bare = best_bare_rate(model, values)
    yield "Bare runtime, with the rows in memory", f"{bare:,.0f} rows/s"
    with servers.ortsite(data, environment={"CUDA_VISIBLE_DEVICES": ""}) as server:
        table = json.dumps({"columns": NAMES})
        adding = ["add", "forest", "1", str(model), "--table", table, "--data-dir", str(data)]
        subprocess.run([*servers.ORTSITE, *adding], check=True, capture_output=True)
        remote = "--url", server.url, "--api-key", server.key
        master = psutil.Process(server.process.pid)
        for place, flags in (("locally", ("--data-dir", data)), ("over loopback", remote)):
            start_up = min(score(few, output, *flags)[0] for _ in range(2))
            yield f"One row, {place}", f"{start_up:.2f} s"
            also = master if flags is remote else None
            seconds, peak, of_server = score(source, output, "--keep", "id", *flags, also=also)
            check_output(output, model, values, rows)
            figures = f"{rows / seconds:,.0f} rows/s, {rows / seconds / bare:.0%} of bare, in "
            figures += size_text(peak) + (f"; the server in {size_text(of_server)}" if also else "")
            yield f"{rows:,} rows of Parquet, {place}", figures
        text = as_table(values[:CSV_ROWS])
        pyarrow.csv.write_csv(text, folder / "in.csv")
        seconds, peak, _ = score(folder / "in.csv", folder / "out.csv", *remote)
        figures = f"{len(text) / seconds:,.0f} rows/s, in {size_text(peak)}"
        yield f"{len(text):,} rows from CSV to CSV, over loopback", figures
        yield from _beside_mlflow(models.ensure(model_dir, "zipmap"), folder, server, values)


def _beside_mlflow(
    model: Path, folder: Path, server: servers.Ortsite, values: Array
) -> Iterator[Row]:
    """MLflow cannot answer with a matrix beside a label, so this forest has its ZipMap."""
    what = f"{BODY_ROWS:,} rows of CSV a request, at `/invocations`"
    if not (mlflow_server.BIN / "mlflow").exists():
        yield what, "not measured: run `make .bench/mlflow/installed` first"
        return
    saved, python = folder / "saved", str(mlflow_server.BIN / "python")
    saving = [python, "-c", SAVE_FOR_MLFLOW, str(model), str(saved), json.dumps(NAMES)]
    subprocess.run(saving, check=True, capture_output=True, env=mlflow_server.environment())
    key = {"Authorization": f"Bearer {server.key}"}
    packed = Path(shutil.make_archive(str(saved), "tar", saved)).read_bytes()
    upload = f"{server.url}/api/models/saved/versions/1"
    httpx.put(upload, content=packed, headers=key, timeout=120).raise_for_status()
    pyarrow.csv.write_csv(as_table(values[:BODY_ROWS]), folder / "body.csv")
    body = (folder / "body.csv").read_bytes()
    ours, our_scores = _post_rate(f"{server.url}/models/saved/invocations", body, key)
    with mlflow_server.mlflow_server(saved, usable_cpus()) as url:
        theirs, their_scores = _post_rate(f"{url}/invocations", body, {})
    # Labels would not do: where the trees are evenly split, the order of a sum decides.
    np.testing.assert_allclose(our_scores, their_scores, atol=1e-5)
    yield what, f"{ours:,.0f} rows/s; MLflow {theirs:,.0f}, so {ours / theirs:.1f} times"


def _post_rate(url: str, body: bytes, headers: dict[str, str]) -> tuple[float, Sequence[float]]:
    """Returns rows a second, with two callers for each core, and the scores of one reply."""
    callers, headers = 2 * usable_cpus(), {**headers, "Content-Type": "text/csv"}
    with httpx.Client(headers=headers, timeout=120) as client, ThreadPoolExecutor(callers) as pool:

        def post(_: int = 0) -> httpx.Response:
            return client.post(url, content=body).raise_for_status()

        def post_until(end: float) -> int:
            calls = 0
            while time.perf_counter() < end:
                calls += bool(post())
            return calls

        scores = [row["output_probability"]["1"] for row in post().json()["predictions"]]
        list(pool.map(post_until, [time.perf_counter() + 3] * callers))  # Every worker warms up.
        started = time.perf_counter()
        calls = sum(pool.map(post_until, [started + 6] * callers))
        return calls * len(scores) / (time.perf_counter() - started), scores
