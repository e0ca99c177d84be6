"""A soak in which one key does all the harm it can, beside a quiet key that must notice nothing."""

import itertools
import json
import random
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.client import HTTPException

import httpx
import numpy as np

from benchmarks.scale import private_mebibytes
from benchmarks.servers import ortsite
from tests.soak.running import MOST_GROWTH, WIDTH, growth_of, scaling
from tests.support import hostile, models
from tests.support.clients import Api, Tcp, eventually, ok
from tests.support.protocols import PROTOCOLS, Refused, call

FLAGS = ("--processes", "2", "--tcp-port", "0", "--request-payload-limit", "32MiB")
FATAL, FINE = {"a": [-(2**63)], "b": [-1]}, {"a": [6], "b": [2]}
SHARED = "/api/sessions/shared/1"  # Both keys call this model.
LONGEST_ROUND_SECONDS = 40  # This outlasts the time for which a stalled request is kept.
CALM_SECONDS = 3


class Neighbours:
    def __init__(self, server, seconds):
        self.server, self.seconds, self.port = server, seconds, server.port()
        self.api = Api(server.url, server.key).fresh()
        self.counts, self.faults, self.latencies = Counter(), [], []
        self.samples = {name: [] for name in MOST_GROWTH}
        self._stop, self._calm = threading.Event(), threading.Event()
        self._labels = itertools.count(2)

    def run(self):
        self._set_up()
        ends = time.monotonic() + self.seconds
        with ThreadPoolExecutor(2) as pool:
            asking = [pool.submit(self._ask, seed) for seed in range(2)]
            try:
                while (left := ends - time.monotonic()) > 0:
                    self._round(min(LONGEST_ROUND_SECONDS, self.seconds / 4, left))
            finally:
                self._stop.set()
        for each in asking:
            each.result()
        if self.server.workers() != self.workers:
            self.faults.append("a worker was replaced")
        self.growth = {name: growth_of(values) for name, values in self.samples.items()}
        self.counts["the quiet key's p99, ms"] = round(
            1000 * statistics.quantiles(self.latencies, n=100)[-1]
        )
        return self

    def _set_up(self):
        """The clock starts once the crashing model has had its one worker."""
        ok(self.api.upload("shared", scaling(3)), 201)
        ok(self.api.upload("merged", models.times(2, ["N", WIDTH]), preset="batched"), 201)
        ok(self.api.upload("count", hostile.counting_model("float")), 201)
        ok(self.api.upload("zeros", hostile.zeros_model()), 201)
        ok(self.api.upload("fatal", models.dividing()), 201)
        self.quiet, self.loud = (
            ok(self.api.post("/api/keys", json={"name": name, "scope": "infer"}), 201)["key"]
            for name in ("quiet", "loud")
        )
        before = set(self.server.workers())
        with suppress(httpx.TransportError):
            self.api.run("fatal", FATAL)
        eventually(lambda: len(now := set(self.server.workers())) == 2 and now != before)
        self.workers = self.server.workers()

    def _round(self, seconds):
        harms = (self._stall, self._inflate, self._leave_unread, self._crash, self._flood)
        self._calm.clear()
        with ThreadPoolExecutor(len(harms)) as pool:
            running = [pool.submit(harm) for harm in harms]
            time.sleep(seconds)
            self._calm.set()
        for each in running:
            each.result()
        time.sleep(CALM_SECONDS)
        family = [*self.workers, *(child for each in self.workers for child in each.children())]
        self.samples["memory, MiB"].append(max(map(private_mebibytes, self.workers)))
        self.samples["descriptors"].append(max(each.num_fds() for each in self.workers))
        self.counts["most processes after a round"] = max(
            self.counts["most processes after a round"], len(family)
        )

    def _stall(self):
        beginnings = [
            *hostile.unfinished_http(SHARED).values(),
            *hostile.unfinished_http(SHARED, self.loud).values(),
        ]
        with ExitStack() as stack:
            sockets = stack.enter_context(hostile.holding(self.port, beginnings, 900))
            frames = hostile.unfinished_tcp().values()
            sockets += stack.enter_context(hostile.holding(self.server.port("tcp"), frames, 100))
            with hostile.trickling(sockets):
                self._calm.wait()
        self.counts["unfinished requests"] += len(sockets)

    def _repeat(self, name, message, count, pause):
        while True:
            with suppress(OSError, HTTPException):  # This key may be cut off.
                for status, times in hostile.send_at_once(self.port, message, count).items():
                    self.counts[f"{name}, answered {status}"] += times
            if self._calm.wait(pause):
                return

    def _inflate(self):
        message = hostile.inflating("/api/sessions/count/1", self.loud, 31 * 2**20)
        self._repeat("inflating bodies", message, 12, pause=10)

    def _flood(self):
        body = json.dumps({"x": [[1] * WIDTH] * 40}).encode()
        self._repeat("flood", hostile.request(SHARED, self.loud, body), 300, pause=2)

    def _leave_unread(self):
        message = hostile.large_reply("zeros", self.loud, 20 * 2**20)
        with hostile.holding(self.port, [message], 30):
            self._calm.wait()
        self.counts["unread replies"] += 30

    def _crash(self):
        """A version that keeps crashing is set aside, so each round has a new one."""
        label = str(next(self._labels))
        ok(self.api.upload("fatal", models.dividing(), label), 201)
        with Api(self.server.url, self.loud) as api:
            for body in itertools.cycle([FATAL, FINE]):
                with suppress(httpx.TransportError):
                    self.counts["crashes"] += "process ended" in api.run("fatal", body, label).text
                if self._calm.wait(0.5):
                    return

    def _ask(self, seed):
        choose = random.Random(seed)
        while not self._stop.is_set():
            try:
                with (
                    Api(self.server.url, self.quiet) as api,
                    Tcp(self.server.port("tcp"), self.quiet) as tcp,
                ):
                    for _ in range(100):
                        if not self._stop.wait(0.02):
                            self._ask_once(choose, api, tcp)
            except (httpx.TransportError, OSError, EOFError, Refused) as error:
                self.faults.append(f"the quiet key: {error!r}")

    def _ask_once(self, choose, api, tcp):
        name, factor = choose.choice([("shared", 3), ("merged", 2)])
        numbers = np.random.default_rng(choose.getrandbits(32))
        x = numbers.integers(-99, 99, (choose.randint(1, 8), WIDTH)).astype(np.float32)
        started = time.perf_counter()
        answer = call(choose.choice(PROTOCOLS), api, tcp, name, {"x": x}, "1")
        self.latencies.append(time.perf_counter() - started)
        if not np.array_equal(answer["y"], x * factor):
            self.faults.append(f"{name}: a wrong answer")
        self.counts["the quiet key's answers checked"] += 1


def soak_beside_a_hostile_key(folder, seconds, database):
    with ortsite(folder / "neighbours", *FLAGS, environment=database) as server:
        done = Neighbours(server, seconds).run()
        if "Traceback" in server.log.read_text():
            done.faults.append(server.log.read_text().partition("Traceback")[2][:3000])
        return done
