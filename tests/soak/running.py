"""One soak: every answer is checked, and one worker lives throughout so that a leak would show."""

import itertools
import random
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np

from benchmarks.report import table
from benchmarks.scale import private_mebibytes
from benchmarks.servers import ortsite
from tests.support import models
from tests.support.clients import Api, Tcp, eventually, ok
from tests.support.injection import injecting
from tests.support.models import build, node, tensor
from tests.support.protocols import PROTOCOLS, Refused, call

WIDTH = 800
MOST_GROWTH = {"memory, MiB": 32, "descriptors": 24}
LEAKS = {
    "memory": "leaked.append(bytearray(b'1' * 2**19))",
    "descriptors": "len(leaked) < 5000 and leaked.append(open('/dev/null', 'rb', 0))",
}
PLANT = """
from inference.serving.data_plane import DataPlane
answer, leaked = DataPlane.answer, []
DataPlane.answer = lambda *arguments: ({leak}, answer(*arguments))[1]
"""


def scaling(factor):
    """y is x times the factor, and `factor` says so. Its weights are large enough to be evicted."""
    nodes = [node("MatMul", "x w", "y"), node("Identity", "k", "factor")]
    weights = {"w": np.eye(WIDTH, dtype=np.float32) * factor, "k": np.float32([factor])}
    return build(
        nodes,
        [tensor("x", ["N", WIDTH])],
        [tensor("y", ["N", WIDTH]), tensor("factor", [1])],
        **weights,
    )


def growth_of(samples):
    """Compares the last quarter with the second, by when the caches have filled."""
    quarter = len(samples) // 4
    if not quarter:
        return 0
    return statistics.median(samples[-quarter:]) - statistics.median(samples[quarter : 2 * quarter])


def leaks(growth):
    return [f"{name} grew by {by:.0f}" for name, by in growth.items() if by > MOST_GROWTH[name]]


class Soak:
    def __init__(self, server, seconds):
        self.server, self.api = server, Api(server.url, server.key).fresh()
        self.seconds, self.counts, self.faults = seconds, Counter(), []
        self.samples = {name: [] for name in MOST_GROWTH}
        self._kills = []
        self._stop = threading.Event()
        self._changing = threading.Lock()  # A kill waits for a change, whose reply would be lost.
        self._labels = itertools.count(2)
        self._meant = {1: [0, float("inf")]}  # version -> when production may have named it

    def run(self):
        ok(self.api.upload("main", scaling(1)), 201)
        ok(self.api.patch("/api/models/main", json={"keep_versions": 3}))
        ok(self.api.upload("merged", models.times(2, ["N", WIDTH]), preset="batched"), 201)
        for factor in range(2, 8):
            ok(self.api.upload(f"side{factor}", scaling(factor)), 201)
        ok(self.api.upload("flicker", scaling(9)), 201)
        self.survivor = self.server.workers()[0]
        chores = [
            (self._sample, 240),
            (self._change, min(self.seconds / 3, 300)),
            (self._kill, min(self.seconds / 8, 30)),
        ]
        with ThreadPoolExecutor(8) as pool:
            running = [pool.submit(self._ask, seed) for seed in range(4)]
            running += [
                pool.submit(self._repeat, chore, self.seconds / times) for chore, times in chores
            ]
            self._stop.wait(self.seconds)
            self._stop.set()
        for each in running:
            each.result()
        self.growth = {name: growth_of(values) for name, values in self.samples.items()}
        self.faults += leaks(self.growth)
        return self

    def _repeat(self, chore, pause):
        while not self._stop.wait(pause):
            chore()

    def _sample(self):
        self.samples["memory, MiB"].append(private_mebibytes(self.survivor))
        self.samples["descriptors"].append(self.survivor.num_fds())

    def _kill(self):
        with self._changing:
            (victim,) = eventually(
                lambda: [each for each in self.server.workers() if each != self.survivor]
            )
            self._kills.append(time.monotonic())
            victim.kill()
            victim.wait(30)
            self._kills.append(time.monotonic())
        self.counts["workers killed"] += 1

    def _change(self):
        label, api = next(self._labels), self.api
        with self._changing:
            ok(api.upload("main", scaling(label), str(label)), 201)
            self._meant[label] = [time.monotonic(), float("inf")]
            shadow = {"version": str(label - 1), "percent": 20}
            ok(
                api.put(
                    "/api/models/main/aliases/production",
                    json={"version": str(label), "shadow": shadow},
                )
            )
            self._meant[label - 1][1] = time.monotonic()
            ok(api.post(f"/v2/repository/models/flicker/{'load' if label % 2 else 'unload'}"))
        self.counts["uploads, alias moves, and loads or unloads"] += 1

    def _ask(self, seed):
        choose = random.Random(seed)
        while not self._stop.is_set():
            connected = time.monotonic()
            try:
                with (
                    Api(self.server.url, self.server.key) as api,
                    Tcp(self.server.port("tcp"), self.server.key) as tcp,
                ):
                    for _ in range(300):
                        if not self._stop.wait(0.01):
                            self._ask_once(choose, api, tcp)
            except (httpx.TransportError, OSError, EOFError) as error:
                if any(connected <= kill + 0.5 for kill in self._kills[-2:]):
                    self.counts["connections lost with a killed worker"] += 1
                else:
                    self.faults.append(repr(error))

    def _ask_once(self, choose, api, tcp):
        name = choose.choice(
            ["main"] * 4 + ["merged"] * 4 + ["flicker", f"side{choose.randrange(2, 8)}"]
        )
        is_bad = choose.random() < 0.05
        x = np.random.default_rng(choose.getrandbits(32)).integers(
            -99, 99, (choose.randint(1, 8), WIDTH - is_bad)
        )
        sent = time.monotonic()
        try:
            answer = call(
                choose.choice(PROTOCOLS), api, tcp, name, {"x": x.astype(np.float32)}, "production"
            )
        except Refused as error:
            expected = ["bad_request_error"] * is_bad + ["not_found_error"] * (name == "flicker")
            if not str(error).startswith(tuple(expected)):
                self.faults.append(f"{name}: {error}")
            self.counts["requests refused, as they should be"] += 1
            return
        factor = (
            int(answer["factor"][0])
            if name == "main"
            else {"merged": 2, "flicker": 9}.get(name) or int(name[-1])
        )
        since, until = self._meant[factor] if name == "main" else (0, sent)
        if (
            is_bad
            or not np.array_equal(answer["y"], x * factor)
            or sent > until
            or time.monotonic() < since
        ):
            self.faults.append(f"{name}: a wrong answer")
        self.counts["answers checked"] += 1


def soak(folder, seconds, database, leak=None):
    planted = injecting(folder / "site", PLANT.format(leak=LEAKS[leak])) if leak else {}
    flags = ("--processes", "2", "--tcp-port", "0", "--memory-budget", "32MiB")
    with ortsite(folder / "data", *flags, environment=database | planted) as server:
        done = Soak(server, seconds).run()
        if "Traceback" in server.log.read_text():
            done.faults.append(server.log.read_text().partition("Traceback")[2][:3000])
        return done


def report(name, run, folder, minutes, database):
    """Prints what one soak has found, and returns the number of its faults."""
    done = run(folder, minutes * 60, database)
    faults = list(dict.fromkeys([*done.faults, *leaks(done.growth)]))
    rows = [[what, f"{count:,}"] for what, count in sorted(done.counts.items())]
    rows += [[f"growth of a worker's {what}", f"{by:+.1f}"] for what, by in done.growth.items()]
    text = table([f"{name}, {minutes:g} minutes", "Count"], [*rows, ["faults", str(len(faults))]])
    print(text, *faults[:20], sep="\n", flush=True)
    return len(faults)
