"""The state of one serving process, and the one path that every inference takes through it."""

import os
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from django.conf import settings

from inference.engine.board import REQUESTS, Board
from inference.engine.core import Engine
from inference.engine.counters import Counters, Tally
from inference.engine.host import Host
from inference.errors import Unavailable
from inference.serving import snapshot
from inference.serving.catalogue import Catalogue
from inference.serving.loading import limits, trials
from inference.serving.served import Served
from inference.wire.exchange import Exchange

AnExchange = TypeVar("AnExchange", bound=Exchange)


class Process:
    def __init__(self) -> None:
        self.board = Board(settings.RUN_DIR, limits().processes)
        self.host = Host(limits(), self.board)
        self.engine = Engine(self.host, trials())
        self._counters = Counters(settings.RUN_DIR, self.board.slot, self._counter_ids)
        self._timeout: float = settings.REQUEST_TIMEOUT
        self._marks = snapshot.marks()
        self._lock = threading.Lock()
        self._generation = -1
        self._catalogue = Catalogue(snapshot.EMPTY, self.board.slot, None)

    def catalogue(self) -> Catalogue:
        """Includes every change that has been acknowledged on this host."""
        if self._marks[0] != self._generation:
            with self._lock:
                generation = self._marks[snapshot.GENERATION]
                if generation != self._generation:
                    self._catalogue = Catalogue(snapshot.read(), self.board.slot, self._catalogue)
                    self._generation = generation
        return self._catalogue

    def answers_at_once(self, served: Served, size: int) -> bool:
        """Whether a body of this size would be answered in microseconds, waiting for nothing."""
        return size <= served.pace.quick_size and self.engine.never_waits(served.spec)

    def load_failure(self, served: Served) -> str:
        """Why this worker could not load a version, or "" if nothing says that it cannot."""
        try:
            return self.engine.cache.failure(served.spec)
        except Unavailable as error:
            return str(error)

    def answer(
        self, served: Served, size: int, decode: Callable[..., AnExchange], *arguments: Any
    ) -> tuple[AnExchange, bytes]:
        """Decode with `decode(signature, *arguments)`, run, encode and count."""
        started = time.perf_counter_ns()
        arrived = time.monotonic()
        tally = served.tally or self._tally(served)
        quick = size <= served.pace.quick_size
        if not quick:
            self.host.count(REQUESTS, 1)
        try:
            exchange = decode(served.signature, *arguments)
            decoded = time.perf_counter_ns()
            timeout = self._timeout
            if served.timeout or exchange.timeout:
                timeout = min(timeout, served.timeout or timeout, exchange.timeout or timeout)
            outputs, compute, merged = self.engine.infer(
                served.spec, exchange.tensors, exchange.output_names, arrived + timeout, quick
            )
            ran = time.perf_counter_ns()
            body = exchange.encode(outputs)
        except Exception:
            tally.failed(time.perf_counter_ns() - started)
            raise
        finally:
            if not quick:
                self.host.count(REQUESTS, -1)
        decoding, encoding = decoded - started, time.perf_counter_ns() - ran
        rows = len(exchange.tensors[served.batch_input]) if served.batch_input else 1
        tally.succeeded(decoding, ran - decoded - compute, compute, encoding, rows, merged)
        served.pace.observe(size, decoding + compute + encoding)
        return exchange, body

    def _tally(self, served: Served) -> Tally:
        served.tally = self._counters.tally(served.counter_id)
        return served.tally

    def _counter_ids(self) -> set[int]:
        return {served.counter_id for served in self.catalogue().sessions}


_current: Process | None = None
_starting = threading.Lock()


def current() -> Process:
    """Made on first use, so that a WSGI server may import the application before it forks."""
    return _current or _start()


def _start() -> Process:
    from inference.serving.housekeeping import keep_house

    global _current
    with _starting:
        if _current is None:
            process = Process()
            keep_house(process)
            _current = process
        return _current


def _forget() -> None:
    global _current
    _current = None


os.register_at_fork(after_in_child=_forget)
