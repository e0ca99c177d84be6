"""What each step of a pipeline adds to a call, on a model that computes next to nothing."""

import statistics
from collections.abc import Iterator
from pathlib import Path

import httpx

from benchmarks import load, models, servers
from benchmarks.cases import CASES, make_request
from benchmarks.comparison import CONNECTIONS, wait_until_idle
from benchmarks.scale import Row, client_for

ROUNDS = 5
SECONDS = 1
# The last is too slow to be answered inline, and so it takes a thread as larger models do.
LENGTHS = (1, 2, 4, 32, 64)


def measure_pipelines(model_dir: Path, folder: Path) -> Iterator[Row]:
    with servers.ortsite(folder / "pipelines") as server, client_for(server) as client:
        _upload(client, model_dir)
        names = ["tiny", *(f"steps{length}" for length in LENGTHS)]
        alone, busy = (_timings(server, names, connections) for connections in (1, CONNECTIONS))
    for name, length in zip(names, (0, *LENGTHS), strict=True):
        what = f"A pipeline of {length}" if length else "tiny itself"
        figures = f"{alone[name].p50 * 1000:.0f} µs; {busy[name].rate:,.0f} a second"
        yield f"{what}: p50 for one caller; with {CONNECTIONS} at once", figures
    for shorter, longer in ((2, 4), (32, 64)):
        added = (alone[f"steps{longer}"].p50 - alone[f"steps{shorter}"].p50) / (longer - shorter)
        yield f"Each step from {shorter} to {longer} adds, with its run", f"{added * 1000:.0f} µs"


def _upload(client: httpx.Client, model_dir: Path) -> None:
    """tiny gives two numbers and takes four, so all steps but the last are its 4-8-4 twin."""
    client.put("/api/models/tiny/versions/1", content=models.ensure(model_dir, "tiny").read_bytes())
    client.put("/api/models/twin/versions/1", content=models.tiny(4).SerializeToString())
    for length in LENGTHS:
        tensors = ["input", *(f"between{at}" for at in range(1, length)), "output"]
        steps = [
            {
                "model": model,
                "inputs": {"input": tensors[at]},
                "outputs": {"output": tensors[at + 1]},
            }
            for at, model in enumerate(["twin"] * (length - 1) + ["tiny"])
        ]
        definition = {"inputs": ["input"], "outputs": ["output"], "steps": steps}
        client.put(f"/api/models/steps{length}/versions/1", json=definition)


def _timings(server: servers.Ortsite, names: list[str], connections: int) -> dict[str, load.Timing]:
    headers = {"Authorization": f"Bearer {server.key}"}
    requests = [make_request("json", name, "1", CASES["tiny"].make_tensors()) for name in names]
    rounds = []
    for _ in range(ROUNDS + 1):  # The first one warms them.
        wait_until_idle()
        rounds.append(
            [load.wrk(server.url, each, headers, connections, SECONDS) for each in requests]
        )
    medians = map(statistics.median_low, zip(*rounds[1:], strict=True))
    return dict(zip(names, medians, strict=True))
