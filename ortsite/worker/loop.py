"""The worker's loop: accepts connections, gathers small requests, and hands the rest to threads."""

import logging
import math
import os
import selectors
import socket
import threading
import time
from contextlib import suppress
from functools import partial
from typing import Any

from gunicorn import util
from gunicorn.workers.gthread import STOP_KEEPALIVE_LINGER, ThreadWorker

from inference.errors import ServerError
from inference.system.worker_table import CONNECTIONS, LISTENING
from ortsite.worker.connection import SMALL_REQUEST, STALL_SECONDS, Connection, Dialect, Work, drain
from ortsite.worker.threads import Threads
from ortsite.worker.tuning import tune_allocator, tune_collector

# Between these, gunicorn's own chores (a heartbeat, a check of the parent) are not worth doing.
CHORE_SECONDS = 0.25
# How long a worker leaves a new connection to one that has fewer.
DEFERENCE_SECONDS = 0.003
# One client that sends many requests at once must not keep the loop to itself.
MOST_ANSWERS_IN_A_ROW = 32
# Refusals are sent in bunches, as waking for each would take the CPU from the runs.
REFUSAL_PAUSE_SECONDS = 0.003
OWNED = math.inf  # the timeout of a connection that a thread has


class Worker(ThreadWorker):  # type: ignore[misc]
    """Owns the connections. Each is parked in the loop's poller, or else lent to one thread."""

    nr_conns: int
    refusals = 0  # for overload, in this turn of the loop

    def init_process(self) -> None:
        tune_allocator()
        super().init_process()

    def run(self) -> None:
        # These need Django, and ONNX Runtime, which must not be loaded before the fork.
        from inference.lifecycle.startup import current_worker
        from ortsite.worker.frames import Frames
        from ortsite.worker.http import Http, write_error

        util.write_error = write_error  # It has no hook for this.
        self._dialects: dict[Any, Dialect | None] = {}
        for listener, protocol in zip(self.sockets, self.app.protocols, strict=True):
            http = Http(self, listener.getsockname())
            self._dialects[listener] = {"http": http, "https": None, "tcp": Frames(self)}[protocol]
        self._http = http
        context = current_worker()
        self._table = context.table
        self._owned: dict[int, Connection] = {}  # by thread
        context.health.abandon = self._abandon
        self._threads = Threads(self.cfg.threads)
        self._connections: set[Connection] = set()
        self._deferring_until = 0.0
        self._deferred: Any = None
        tune_collector()
        super().run()
        context.engine.retain(())  # Profiles are written when their session is dropped.
        # Python would crash on its way out if a thread were still inside the runtime.
        logging.shutdown()
        os._exit(0)

    def wait_for_and_dispatch_events(self, timeout: float) -> None:
        ends = time.monotonic() + CHORE_SECONDS
        while True:
            self.refusals = 0
            events = self.poller.select(0.001 if self._deferred else CHORE_SECONDS)
            for key, _ in events:
                key.data(key.fileobj)
            if self.refusals and 2 * self.refusals > len(events):
                time.sleep(REFUSAL_PAUSE_SECONDS)
            now = time.monotonic()
            if self._deferred and (now > self._deferring_until or not self._has_too_many()):
                listener, self._deferred = self._deferred, None
                if self.alive:
                    super().set_accept_enabled(True)
                    self._accept(listener)
            if not self._deferred and (now > ends or not self.alive):
                return

    def set_accept_enabled(self, enabled: bool) -> None:
        self._table.own[LISTENING] = enabled
        super().set_accept_enabled(enabled)

    def accept(self, listener: Any) -> None:
        """Connections are kept alive, so workers that raced for them would stay unevenly loaded."""
        if self._has_too_many():
            self._deferred, self._deferring_until = listener, time.monotonic() + DEFERENCE_SECONDS
            super().set_accept_enabled(False)
        else:
            self._accept(listener)

    def _has_too_many(self) -> bool:
        return len(self._connections) > self._table.fewest_connections() * 1.1

    def _accept(self, listener: Any) -> None:
        if self.nr_conns >= self.worker_connections:
            return
        try:
            sock, client = listener.accept()
            dialect = self._dialects[listener]
            cfg = self.cfg if dialect else self.app.tls_cfg
            conn = Connection(cfg, sock, client, listener.getsockname(), dialect)
        except OSError:  # Another worker took it, or the client has gone.
            return
        self._connections.add(conn)
        self._table.own[CONNECTIONS] = self.nr_conns = len(self._connections)
        self._park(conn)

    def _park(self, conn: Connection) -> None:
        """The thread that owns the connection may call this, which saves waking the loop."""
        conn.sock.setblocking(False)
        self._renew(conn)
        self.poller.register(conn.sock, selectors.EVENT_READ, partial(self._readable, conn))

    def _renew(self, conn: Connection) -> None:
        if not self.alive:
            seconds = STOP_KEEPALIVE_LINGER
        elif conn.received:
            seconds = STALL_SECONDS
        else:
            seconds = conn.dialect.idle_seconds if conn.dialect else self.cfg.keepalive
        conn.timeout = time.monotonic() + seconds

    def _drop(self, conn: Connection) -> None:
        self._connections.discard(conn)
        self._table.own[CONNECTIONS] = self.nr_conns = len(self._connections)
        conn.close()

    def _drop_parked(self, conn: Connection) -> None:
        self.poller.unregister(conn.sock)
        self._drop(conn)

    def murder_keepalived(self, force: bool = False) -> None:
        now = time.monotonic()
        for conn in [conn for conn in self._connections if conn.timeout < now]:
            self._drop_parked(conn)

    def _cap_keepalive(self, deadline: float) -> None:
        for conn in self._connections:
            if conn.timeout != OWNED:
                conn.timeout = min(conn.timeout, deadline)

    def _readable(self, conn: Connection, sock: socket.socket) -> None:
        if conn.dialect is None:
            self._hand_to_thread(conn, partial(self.handle_as_stock, conn))
            return
        try:
            block = sock.recv(SMALL_REQUEST)
        except BlockingIOError:
            return
        except OSError:
            block = b""
        if block:
            conn.received += block
            self._advance(conn, conn.dialect)
        else:
            self._drop_parked(conn)

    def _advance(self, conn: Connection, dialect: Dialect) -> None:
        try:
            step, answers = dialect.advance(conn), 1
            while step is True and conn.received:
                step = dialect.advance(conn) if answers < MOST_ANSWERS_IN_A_ROW else lambda: True
                answers += 1
        except Exception as error:
            self._note(conn, error)
            self._drop_parked(conn)
            return
        if step is True or step is False:
            self._renew(conn)
        else:
            self._hand_to_thread(conn, step)

    def _note(self, conn: Connection, error: Exception) -> None:
        conn.received = b""
        if not isinstance(error, OSError):  # That is only a client that has gone.
            self.log.error("A request failed", exc_info=error)

    def _hand_to_thread(self, conn: Connection, work: Work) -> None:
        self.poller.unregister(conn.sock)
        conn.timeout = OWNED
        self._threads.submit(partial(self._work, conn, work))

    def _work(self, conn: Connection, work: Work) -> None:
        self._owned[threading.get_ident()] = conn
        try:
            conn.sock.setblocking(True)
            if work():
                if conn.received:
                    self.method_queue.defer(self._resume, conn)
                else:
                    self._park(conn)
                return
            conn.received = b""
        except Exception as error:
            self._note(conn, error)
        conn.linger()
        self.method_queue.defer(self._drop, conn)

    def _abandon(self, thread: int, error: ServerError) -> None:
        """Answers for a thread that is stuck in a run, and waits for it no longer."""
        if conn := self._owned.get(thread):
            with suppress(OSError):
                conn.sock.sendall((conn.dialect or self._http).failure(error))
                conn.sock.shutdown(socket.SHUT_RDWR)
            self.method_queue.defer(self._drop, conn)

    def _resume(self, conn: Connection) -> None:
        """The next request has been read already, so the poller will not announce it."""
        assert conn.dialect
        self._park(conn)
        self._advance(conn, conn.dialect)

    def handle_as_stock(self, conn: Connection) -> bool:
        if conn.dialect is None:
            while self.handle(conn):
                if not (conn.parser.unreader.buf.getvalue() or conn.sock.pending()):  # type: ignore[attr-defined]
                    return True
            return False
        conn.init()
        conn.parser.unreader.unread(conn.received)
        stays_open = bool(self.handle(conn))
        conn.received = conn.parser.unreader.take_buffered()
        return stays_open

    def _keepalive_after(self, conn: Connection, keepalive: bool) -> bool:
        """The stock worker drains only 64 KiB, and a client still sending would miss its 413."""
        body = conn.parser.mesg.body
        try:
            return keepalive and not body.failed and drain(body.read)
        except Exception:  # Its chunks are malformed, and the reply has gone already.
            return False
