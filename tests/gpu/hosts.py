"""A host with a GPU, which is real or simulated, and a server on it."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.servers import ROOT, clean_environment, has_ended, ortsite
from benchmarks.simulated_gpu.cards import Cards
from inference.engine.cuda.memory import used_memory
from tests.support.clients import Api, command, eventually, ok

MIB = 2**20


class Host:
    """What a scenario may ask of either kind of GPU."""

    environment: dict
    memory: int

    @property
    def unit(self):
        """Is a number of MiB, of which twice leaves room for another process's context."""
        return min(1024, self.memory // 16 // MIB)

    def used(self):
        raise NotImplementedError

    @contextmanager
    def other_program(self, leaving=0):
        """Takes all of the first GPU's free memory, but for so many MiB."""
        with subprocess.Popen(
            [sys.executable, Path(__file__).with_name("other_program.py"), str(leaving * MIB)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=clean_environment(self.environment),
        ) as program:
            assert program.stdout.readline() == b"held\n"
            yield

    def command(self, *words, status=0):
        return command(*words, environment=self.environment, status=status).stdout

    def python(self, module):
        done = subprocess.run(
            [sys.executable, "-m", module],
            env=clean_environment(self.environment),
            cwd=ROOT,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    @contextmanager
    def server(self, data, key=None, processes=2):
        flags = "--processes", str(processes), "--model-dir", str(data.parent / "models")
        (data.parent / "models").mkdir(exist_ok=True)
        with (
            ortsite(data, *flags, environment=self.environment) as running,
            Api(running.url, key or running.key) as api,
            api.fresh() as fresh,
        ):
            try:
                yield Server(running, fresh, data)
            finally:
                print(running.log.read_text().partition("curl ")[2].partition("\n")[2][-6000:])
            assert "Traceback" not in running.log.read_text()


class RealHost(Host):
    def __init__(self, gpu):
        first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
        self.environment = {"CUDA_VISIBLE_DEVICES": first}
        self.name, self.memory, self._gpu = gpu.name, gpu.memory, gpu

    def used(self):
        return used_memory(self._gpu) // MIB


class SimulatedHost(Host):
    name = "Simulated GPU"

    def __init__(self, folder, **settings):
        self.cards = Cards.create(folder, **settings)
        self.environment, self.memory = self.cards.environment, self.cards.settings.memory

    def used(self):
        return self.cards.used() // MIB


class Server:
    """`api` makes a new connection for each request, and so reaches every worker."""

    def __init__(self, running, api, data):
        self.api, self.data, self.workers = api, data, running.workers
        self.log, self._running = running.log, running

    def serve_all(self, **uploads):
        """Takes each model's content and preset. Their load checks run side by side."""

        def upload(name):
            content, preset = uploads[name]
            ok(self.api.upload(name, content, preset=preset), 201)

        with ThreadPoolExecutor(min(8, len(os.sched_getaffinity(0)))) as pool:
            list(pool.map(upload, uploads))

    def session(self, name):
        return ok(self.api.get(f"/api/sessions/{name}/1"))

    def load_check(self, name):
        """Returns what the model's check on a GPU has found."""
        paths = self.data.glob(f"cache/{self.session(name)['digest']}-*/report.json")
        reports = (json.loads(path.read_text())["report"] for path in paths)
        return next(report for report in reports if report["provider_options"])

    def metric(self, name, label=""):
        pattern = rf"^ortsite_{name}\b.*{re.escape(label)}.* (\S+)$"
        return sum(map(float, re.findall(pattern, self.api.get("/metrics").text, re.M)))

    def evictions(self, name):
        return self.metric("evictions_total", f'model="{name}"')

    def admin(self, name=None):
        """Returns the dashboard, or a version's page."""
        with self.api.fresh() as browser:
            assert browser.log_in("admin", self._running.password)
            home = browser.get("/admin/").text
            link = name and re.search(rf'href="([^"]*)">{name}/1<', home)[1]
            return browser.get(link).text if link else home

    def model_processes(self):
        found = []
        for child in psutil.Process(self._running.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                if "inference.engine.process.server" in child.cmdline():
                    found.append(child)
        return found

    def readiness(self):
        return self.api.get("/v2/health/ready")

    def wait_until_ready(self):
        eventually(lambda: all(self.readiness().is_success for _ in range(8)), 60)


def kill(process):
    process.kill()
    eventually(lambda: has_ended(process))
