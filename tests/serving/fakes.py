"""A real data plane and engine, with fake models behind them and a fake protocol in front."""

import json
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np

from inference.catalogue.catalogue import Catalogue
from inference.catalogue.records import Snapshot
from inference.codecs.sessions import SessionsExchange
from inference.engine.engine import Engine
from inference.engine.limits import Limits
from inference.engine.report import LoadReport
from inference.engine.run_slots import RunSlots
from inference.serving.admission import Admission
from inference.serving.data_plane import DataPlane
from inference.serving.key_limits import KeyLimiter
from inference.system.counters import NO_SESSION, Column, Counters, Totals
from inference.system.memory import MemoryAccount
from inference.system.run_folder import RunFolder
from inference.system.worker_table import WorkerTable
from tests.catalogue.records import SIGNATURE, alias, key, session

QUEUE_LIMIT = 1
SNAPSHOT = Snapshot(
    sessions=[session("m", "1"), session("m", "2")],
    aliases=[alias("m", "stable", "1", shadow="2", shadow_percent=100)],
    keys=[key("infer"), key("read", "read"), key("elsewhere", models=["other"])],
)


class Backend:
    """Multiplies x by a factor. `before` is called in each run, and may wait or raise."""

    may_run_inline, is_lost = True, False

    def __init__(self, factor):
        self.factor, self.before = factor, lambda: None
        self.calls, self.ticket = [], None

    def run(self, tensors, names, ticket):
        self.ticket = ticket
        return self._answer("run", tensors), 1, 1

    def run_lightly(self, tensors, names, ticket):
        return self._answer("run_lightly", tensors), 1, 1

    def run_inline(self, tensors, names):
        return self._answer("run_inline", tensors)

    def _answer(self, method, tensors):
        self.calls.append(method)
        self.before()
        return [tensors["x"] * np.float32(self.factor)]


@dataclass
class Request:
    x: object = (1,)
    version: str | None = "1"
    key: str | None = "infer"
    tells_size: bool = True
    timeout: float | None = None
    is_received: bool = False
    has_left: bool = False

    @property
    def body(self):
        return json.dumps({"x": self.x}).encode()

    def address(self, catalogue):
        size = len(self.body) if self.tells_size else None
        return catalogue.identify(self.key), "m", self.version, size

    def is_gone(self):
        return self.has_left

    def receive(self):
        self.is_received = True
        return len(self.body)

    def decode(self, target):
        exchange = SessionsExchange(target.signature, self.body)
        exchange.timeout = self.timeout
        return exchange

    def pattern(self, exchange, body, target):
        return exchange.pattern(body, target.signature)


def make_slots(path, cpus):
    """Returns the run slots of a lone worker, and the table in which they count its requests."""
    folder = RunFolder(path)
    folder.root.mkdir(exist_ok=True)
    table = WorkerTable(folder, 1)
    return RunSlots(Limits(cpus, 1, None, 2**30), table), table


class Worker:
    """Serves the model "m". Its version 1 doubles, and its version 2 triples and shadows 1.

    It has a run folder of its own, and so does not disturb the site that is in this process.
    """

    def __init__(self, path):
        self.folder = RunFolder(path)
        self.catalogue = Catalogue(SNAPSHOT)
        self.backends = {"1": Backend(2), "2": Backend(3)}
        self.stored_errors, self.listeners = [], []
        self.set_aside = {}  # by label, the reason
        self.slots, self.table = make_slots(path, cpus=2)
        self.report = LoadReport(
            SIGNATURE.to_json(),
            {"operators": []},
            private_memory=1,
            unproved_because="",
            unmerged_because="",
            overhead_elements=100,
        )
        checker = SimpleNamespace(
            place=lambda spec, _: (spec, self.report), report=None, folder=lambda spec: path
        )
        self.engine = Engine(self.slots, checker, loader=self)
        self.memory = MemoryAccount(2**24)
        self.plane = DataPlane(
            SimpleNamespace(current=lambda: self.catalogue, on_change=self.listeners.append),
            self.engine,
            Admission(QUEUE_LIMIT, self.slots),
            self.memory,
            KeyLimiter(self.folder, self.table.slot, self.table.tenants),
            SimpleNamespace(why_set_aside=lambda served: self.set_aside.get(served.label, "")),
            Counters(self.folder, 0, lambda: ()),
            SimpleNamespace(note=lambda *error: self.stored_errors.append(error)),
        )

    def load(self, spec, report, check_folder):
        return self.backends[spec.digest.removeprefix("m:")]

    def publish(self, **changes):
        self.catalogue = Catalogue(replace(SNAPSHOT, **changes), previous=self.catalogue)
        for listener in self.listeners:
            listener(self.catalogue)

    def open(self, request):
        return self.plane.open(request, "the request's id")

    def send(self, request):
        return self.plane.answer(self.open(request), request)

    def counter_id(self, label):
        return self.catalogue.find("m", label).counter_id if label else NO_SESSION

    def counts(self, label):
        """Returns a version's counters, or for None, those of requests that reached no version."""
        return Totals(self.folder)[self.counter_id(label)]

    def shadow_counts(self):
        return Totals(self.folder)[SNAPSHOT.aliases[0].counter_id]

    def outcomes(self):
        """Returns the successes and the failures, over both versions and neither."""
        total = sum(self.counts(label) for label in ("1", "2", None))
        return total[Column.SUCCESSES], total[Column.FAILURES]
