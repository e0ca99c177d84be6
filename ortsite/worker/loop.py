"""The worker's loop: accepts connections, waits on all of them, and lends requests to threads."""

import logging
import os
import selectors
import socket
import ssl
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

from gunicorn.workers import base
from gunicorn.workers.gthread import PollableMethodQueue

from inference.errors import ServerError, Unavailable
from inference.system.child import fork_server
from inference.system.memory import STRANGER, Holding, NoRoom
from inference.system.resources import tune_allocator
from inference.system.threads import Threads
from inference.system.worker_table import CONNECTIONS, LISTENING
from ortsite.worker.connection import Connection
from ortsite.worker.groups import answer_groups
from ortsite.worker.link import BUSY, CLOSED, Link, Party
from ortsite.worker.tuning import tune_collector, tune_socket

# Between these, a heartbeat and a check of the parent are not worth doing.
CHORE_SECONDS = 0.25
# Deadlines are found by looking at every connection, which takes 0.3 ms for 10,000.
SWEEP_SECONDS = 1
# How long a worker leaves a new connection to one that has fewer.
DEFERENCE_SECONDS = 0.003
# A connection that was last refused for overload is looked at only this often. Its requests are
# then refused in bunches, as waking for each would take the CPU from the runs.
REFUSED_SECONDS = 0.02
# How long postponed steps may take in one turn of the loop.
POSTPONED_SECONDS = 0.0002
EVICTED_SHARE = 0.02  # of the connections, when there are as many as the limit

Step = Callable[[], None]
Connect = Callable[[socket.socket, str, Holding], Link]


class Worker(base.Worker):  # type: ignore[misc]
    """Owns the connections and the poller. It is the Loop of each connection."""

    alive: bool

    def init_process(self) -> None:
        tune_allocator()
        self._calls = PollableMethodQueue()
        self._calls.init()
        super().init_process()

    def handle_exit(self, sig: int, frame: Any) -> None:
        self.alive = False
        self._calls.defer(lambda: None)

    def run(self) -> None:
        # This needs Django, and ONNX Runtime, which must not be loaded before the fork.
        from inference.lifecycle.startup import current_worker

        self._listeners: dict[Any, tuple[Connect, ssl.SSLContext | None]] = {}
        for listener, protocol in zip(self.sockets, self.app.protocols, strict=True):
            listener.setblocking(False)
            connect = self._connector(listener, protocol)
            self._listeners[listener] = connect, self.app.tls.get(protocol)
        context = current_worker()
        self._table, self._account = context.table, context.memory
        context.health.abandon = self._abandon
        self._threads = Threads(self.cfg.threads)
        self._lent: dict[int, Party] = {}  # by thread
        self._connections: set[Link] = set()
        self._strangers: dict[Party, None] = {}  # that hold memory, the oldest first
        self._postponed: deque[tuple[Link, Step]] = deque()
        self.arrived: list[Connection] = []
        self._is_accepting = False
        self._deferred: Any = None
        self._deferring_until = self._next_sweep = self._next_refusals = 0.0
        self._poller = selectors.DefaultSelector()
        self._refused_poller = selectors.DefaultSelector()
        self._refused: set[Link] = set()
        self._poller.register(self._calls.fileno(), selectors.EVENT_READ, self._run_deferred)
        tune_collector()

        while self.alive and self.ppid == os.getppid():
            self._set_accepting(True)
            self._serve_briefly()
        self._stop()
        context.engine.retain(())  # Profiles are written when their session is dropped.
        fork_server.stop()
        if context.tracer:
            context.tracer.close()
        # Python would crash on its way out if a thread were still inside the runtime.
        logging.shutdown()
        os._exit(0)

    def _connector(self, listener: Any, protocol: str) -> Connect:
        """It imports only what the protocol needs, so that gRPC costs nothing while it is off."""
        if protocol in ("grpc", "grpcs"):
            from ortsite.worker.grpc.connection import GrpcConnection

            return partial(GrpcConnection, self, idle_seconds=self.cfg.keepalive)
        from ortsite.worker.frames import Frames
        from ortsite.worker.http import Http

        dialect = Frames(self) if protocol == "tcp" else Http(self, listener, protocol)
        return partial(Connection, self, dialect=dialect)

    def _stop(self) -> None:
        """Finishes what has been accepted. The ports go first, as a new master may want them."""
        self.alive, self._deferred = False, None
        self._set_accepting(False)
        for listener in self.sockets:
            listener.close()
        began = time.monotonic()
        while self._connections and time.monotonic() < began + self.cfg.graceful_timeout:
            is_orphan = self.ppid != os.getppid()
            for conn in list(self._connections):
                self._attempt(conn, partial(conn.wind_down, began, is_orphan))
            self._next_sweep = 0
            self._serve_briefly()

    def _serve_briefly(self) -> None:
        self.notify()
        select, postponed = self._poller.select, self._postponed
        ends, was_alive = time.monotonic() + CHORE_SECONDS, self.alive
        while True:
            seconds = 0 if postponed else 0.001 if self._deferred else CHORE_SECONDS
            events = self._select_with_refused(seconds) if self._refused else select(seconds)
            for key, _ in events:
                try:
                    key.data()
                except Exception as error:
                    self._fail(getattr(key.data, "__self__", None), error)
            if self.arrived:
                self._take_arrived()
            now = time.monotonic()
            while postponed and time.monotonic() < now + POSTPONED_SECONDS:
                self._attempt(*postponed.popleft())
            if self._deferred and (now > self._deferring_until or not self._has_too_many()):
                listener, self._deferred = self._deferred, None
                self._poll_listeners(True)
                self._accept(listener)
            if not self._deferred and (now > ends or self.alive != was_alive):
                break
        if now > self._next_sweep:
            self._next_sweep = now + SWEEP_SECONDS
            for conn in [conn for conn in self._connections if conn.deadline < now]:
                self.postpone(conn, partial(self._expire, conn))
            for conn in [conn for conn in self._refused if conn.since < now - SWEEP_SECONDS]:
                self.mark_refused(conn, False)

    def _take_arrived(self) -> None:
        arrived, self.arrived = self.arrived, []
        if len(arrived) > 1 and self.alive:
            try:
                answer_groups(arrived)
            except Exception as error:
                self.note(error)
        for conn in arrived:
            self._attempt(conn, conn.proceed)

    def _select_with_refused(self, seconds: float) -> list[tuple[selectors.SelectorKey, int]]:
        events = self._poller.select(min(seconds, self._next_refusals - time.monotonic()))
        if (now := time.monotonic()) >= self._next_refusals:
            self._next_refusals = now + REFUSED_SECONDS
            events += self._refused_poller.select(0)
        return events

    def _expire(self, conn: Link) -> None:
        if conn.deadline < time.monotonic():
            conn.on_deadline()

    def _run_deferred(self) -> None:
        self._calls.run_callbacks(None)

    def _attempt(self, party: Party, step: Step) -> None:
        try:
            if party.state != CLOSED:
                step()
        except Exception as error:
            self._fail(party, error)

    def _fail(self, party: object, error: Exception) -> None:
        self.note(error)
        if isinstance(party, Party):
            party.close()

    # Accepting.

    def _set_accepting(self, is_on: bool) -> None:
        self._table.own[LISTENING] = is_on
        self._poll_listeners(is_on)

    def _poll_listeners(self, is_on: bool) -> None:
        if is_on != self._is_accepting:
            self._is_accepting = is_on
            for listener in self.sockets:
                if is_on:
                    on_event = partial(self._on_listener, listener)
                    self._poller.register(listener, selectors.EVENT_READ, on_event)
                else:
                    self._poller.unregister(listener)

    def _on_listener(self, listener: Any) -> None:
        """Connections are kept alive, so workers that raced for them would stay unevenly loaded."""
        if not self._is_accepting:
            return
        if self._has_too_many():
            self._deferred, self._deferring_until = listener, time.monotonic() + DEFERENCE_SECONDS
            self._poll_listeners(False)
        else:
            self._accept(listener)

    def _has_too_many(self) -> bool:
        return len(self._connections) > self._table.fewest_connections() * 1.1

    def _accept(self, listener: Any) -> None:
        if len(self._connections) >= self.cfg.worker_connections and not self._evict():
            self._poll_listeners(False)  # until the next chores
            return
        connect, tls = self._listeners[listener]
        try:
            sock, client = listener.accept()
        except BlockingIOError, ConnectionError:  # Another worker took it, or it has gone.
            return
        except OSError:  # There is no descriptor left.
            self._poll_listeners(self._evict())
            return
        try:
            tune_socket(sock)
            if tls:
                sock = tls.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        except OSError:
            sock.close()
            return
        self._connections.add(connect(sock, client[0], Holding(self._account)))
        self._table.own[CONNECTIONS] = len(self._connections)

    def _evict(self) -> bool:
        """Closes those that have waited longest, of the caller that has the most connections."""
        waiting = [conn for conn in self._connections if conn.state != BUSY]
        if not waiting:
            return False
        ((greediest, _),) = Counter(map(attrgetter("caller"), waiting)).most_common(1)
        own = sorted(
            (conn for conn in waiting if conn.caller == greediest), key=attrgetter("since")
        )
        for conn in own[: max(1, int(len(own) * EVICTED_SHARE))]:
            self._turn_out(
                conn, Unavailable("the server is overloaded: it has too many connections")
            )
        return True

    def _turn_out(self, party: Party, error: ServerError) -> None:
        self._attempt(party, partial(party.give_up, error))
        self._attempt(party, party.close)

    # What a connection calls.

    def watch(self, conn: Link, old: int, new: int) -> None:
        poller = self._refused_poller if conn.is_refused else self._poller
        if not old:
            poller.register(conn.sock, new, conn.on_event)
        elif new:
            poller.modify(conn.sock, new, conn.on_event)
        else:
            poller.unregister(conn.sock)

    def mark_refused(self, conn: Link, is_refused: bool) -> None:
        if conn.state != CLOSED:
            events = conn.set_events(0)
            conn.is_refused = is_refused
            (self._refused.add if is_refused else self._refused.discard)(conn)
            conn.set_events(events)

    def submit(self, party: Party, job: Step) -> bool:
        def lend() -> None:
            self._lent[thread := threading.get_ident()] = party
            job()
            del self._lent[thread]

        return self._threads.submit(lend, party.caller)

    def defer(self, party: Party, step: Step) -> None:
        self._calls.defer(self._attempt, party, step)

    def postpone(self, conn: Link, step: Step) -> None:
        """Takes the step when other connections have had a turn."""
        self._postponed.append((conn, step))

    def hold(self, party: Party, size: int) -> None:
        """Strangers share one part of the memory, so the oldest of them make way for the newest."""
        holding, strangers = party.holding, self._strangers
        if holding.owner != STRANGER:
            holding.hold(size)
            return
        if not holding.held:
            strangers.pop(party, None)
        while True:
            try:
                holding.hold(size)
                strangers[party] = None
                return
            except NoRoom as error:
                oldest = next(iter(strangers), party)
                if oldest is party:
                    raise
                del strangers[oldest]
                if (
                    oldest.holding.held
                    and oldest.holding.owner == STRANGER
                    and oldest.state != BUSY
                ):
                    self._turn_out(oldest, NoRoom(*error.args))

    def forget(self, party: Party) -> None:
        self._connections.discard(party)
        self._refused.discard(party)
        self._strangers.pop(party, None)
        self._table.own[CONNECTIONS] = len(self._connections)

    def note(self, error: Exception) -> None:
        if not isinstance(error, OSError):  # That is only a client that has gone.
            self.log.error("A request failed", exc_info=error)

    def _abandon(self, thread: int, error: ServerError) -> None:
        """The watchdog calls this, and may end the process as soon as it returns."""
        if party := self._lent.get(thread):
            done = threading.Event()
            self.defer(party, partial(party.abandon, error))
            self._calls.defer(done.set)
            done.wait(1)
