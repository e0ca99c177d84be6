"""How long a command for another machine takes, and what a large transfer costs."""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from benchmarks import models, servers
from benchmarks.scale import Row

RUNS = 9
MEBIBYTES = 1024


def measure_registry(
    model_dir: Path, folder: Path, runs: int = RUNS, mebibytes: int = MEBIBYTES
) -> Iterator[Row]:
    """The server is on loopback. Each time is of the whole process, from its start to its exit."""
    tiny = models.ensure(model_dir, "tiny")
    with servers.ortsite(folder / "registry", "--processes", "1") as server:
        variables = {"ONNX_SERVER_URL": server.url, "ONNX_SERVER_API_KEY": server.key}

        def seconds(*words: object) -> float:
            command, started = [*servers.ORTSITE, *map(str, words)], time.perf_counter()
            environment = servers.clean_environment(variables)
            subprocess.run(command, env=environment, check=True, capture_output=True)
            return time.perf_counter() - started

        for label in "12":
            seconds("add", "tiny", label, tiny)
        for words in (("list",), ("promote", "tiny", "2"), ("add", "tiny", "2", tiny)):
            median = statistics.median(seconds(*words) for _ in range(runs))
            yield f"`ortsite {words[0]}` for a tiny model", f"{median:.2f} s"

        (source := folder / "large").mkdir()
        shutil.copy(tiny, source / "model.onnx")
        with (source / "filler").open("wb") as file:
            file.writelines(os.urandom(2**20) for _ in range(mebibytes))
        rate = mebibytes / seconds("add", "large", "1", source)
        yield f"`ortsite add` of {mebibytes} MiB, until it is served", f"{rate:.0f} MiB/s"

        (worker,) = (each for each in server.workers() if each.net_connections("tcp"))
        before = peak = worker.memory_info().rss
        with ThreadPoolExecutor() as pool:
            pulling = pool.submit(seconds, "pull", "large", "1", folder / "pulled")
            while wait([pulling], 0.02).not_done:
                peak = max(peak, worker.memory_info().rss)
        rate = mebibytes / pulling.result()
        yield f"`ortsite pull` of {mebibytes} MiB, with its check", f"{rate:.0f} MiB/s"
        yield "The worker's growth during that", f"{(peak - before) / 2**20:.0f} MiB"
