"""A model process. It has an engine of its own, and a thread for each of its workers' connections.

It ends when the last of them closes, and at once if a model has left it unfit to go on.
"""

import logging
import os
import pickle
import signal
import socket
import sys
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NoReturn

from inference.engine.backend import RunResult
from inference.engine.engine import Engine
from inference.engine.onnx.gpu_backend import local_loader
from inference.engine.process.channel import Channel
from inference.engine.process.messages import TOKEN_BYTES, Setup
from inference.engine.run_slots import RunSlots
from inference.engine.spec import ModelSpec
from inference.engine.ticket import Ticket
from inference.errors import DeviceLost, ServerError
from inference.schema.signature import Tensors
from inference.system.crash_log import CrashLog, Culprit
from inference.system.resources import return_free_memory, tune_allocator
from inference.system.worker_table import WorkerTable

logger = logging.getLogger(__name__)

TICK_SECONDS = 0.05
# After this long with no run, buffers are given back. A GPU's take milliseconds to get again.
IDLE_SECONDS, GPU_IDLE_SECONDS = 2, 30
FIRST_CONNECTION_SECONDS = 10


class ModelServer:
    """Owns the process's engine, and what each worker wants of it. It is safe from any thread."""

    def __init__(self, setup: Setup) -> None:
        self._files = setup.files
        table = WorkerTable(setup.folder, setup.limits.processes, is_worker=False)
        self.slots = RunSlots(setup.limits, table, CrashLog(setup.files.crash))
        self.engine = Engine(self.slots, setup.checker, local_loader(self.slots))
        self.load_seconds = 2 * setup.checker.seconds
        self.last_run = 0.0  # or 0, once the buffers have been given back
        self._idle_seconds = IDLE_SECONDS if setup.limits.held_gpu is None else GPU_IDLE_SECONDS
        self._lock = threading.Lock()
        self._connections: Counter[bytes] = Counter()  # by a worker's token
        self._kept: dict[bytes, set[str]] = {}  # the keys of each worker's models
        self._favoured: dict[bytes, Collection[str]] = {}
        self._may_end_at = time.monotonic() + FIRST_CONNECTION_SECONDS

    def accept(self, listener: socket.socket) -> None:
        while True:
            try:
                self._start_serving(listener.accept()[0])
            except OSError, RuntimeError:  # It is out of descriptors or threads, for now.
                time.sleep(TICK_SECONDS)

    def _start_serving(self, sock: socket.socket) -> None:
        threading.Thread(target=self._serve, args=[sock], name="request", daemon=True).start()

    def _serve(self, sock: socket.socket) -> None:
        with sock, suppress(OSError, ValueError):  # The worker has gone.
            token, (incoming, outgoing), _, _ = socket.recv_fds(sock, TOKEN_BYTES, 2)
            with self._lock:
                self._connections[token] += 1
                self._may_end_at = 0
            try:
                with closing(Channel(sock, outgoing, incoming)) as channel:
                    Peer(self, token, channel).answer_calls()
            finally:
                self._leave(token)

    def _leave(self, token: bytes) -> None:
        with self._lock:
            self._connections[token] -= 1
            if not self._connections[token]:
                del self._connections[token]
                self._kept.pop(token, None)
                self._favoured.pop(token, None)

    def keep_also(self, token: bytes, key: str) -> None:
        with self._lock:
            self._kept.setdefault(token, set()).add(key)

    def keep_only(self, token: bytes, keys: Iterable[str], favoured: Collection[str]) -> None:
        with self._lock:
            self._kept[token], self._favoured[token] = set(keys), favoured
            self.engine.favour(set().union(*self._favoured.values()))
            kept = set().union(*self._kept.values())
        self.engine.retain(kept)

    def watch(self) -> None:
        if stuck := self.slots.stop_overdue_runs():
            self.end_for(stuck.values(), "stuck inside one operator")
        if self.slots.is_out_of_memory():
            self.end_for(self.slots.running().values(), "used up its memory")
        self.engine.unload_unused()
        now = time.monotonic()
        if self.last_run and now - self.last_run > self._idle_seconds:
            self.last_run = 0
            threading.Thread(target=self._trim, name="trimmer", daemon=True).start()
        with self._lock:
            if not self._connections and now > self._may_end_at:
                self._end_in_order()

    def _trim(self) -> None:
        self.engine.trim_memory()
        return_free_memory()

    def _end_in_order(self) -> NoReturn:
        self.engine.retain(())  # Profiles are written when their session is dropped.
        for path in (self._files.socket, self._files.crash.running, self._files.crash.dump):
            path.unlink(missing_ok=True)
        os._exit(0)

    def end_for(self, suspects: Iterable[ModelSpec], reason: str) -> NoReturn:
        self.blame(suspects, reason)
        os._exit(1)

    def blame(self, suspects: Iterable[ModelSpec], reason: str) -> None:
        self.slots.crash_log.write({Culprit(each.content_number, reason) for each in suspects})


class Peer:
    """One connection from a worker. Only its own thread may use it, apart from `_has_left`."""

    def __init__(self, server: ModelServer, token: bytes, channel: Channel) -> None:
        self._server, self._engine = server, server.engine
        self._token, self._channel = token, channel
        self._specs: dict[str, ModelSpec] = {}

    def answer_calls(self) -> None:
        reply: tuple[Any, ServerError | None] = os.getpid(), None
        while True:
            try:
                self._channel.send(reply)
            finally:
                if isinstance(reply[1], DeviceLost):
                    os._exit(1)
            del reply  # Its outputs would otherwise stay until the next call.
            reply = self._answer(*self._channel.receive(copy=False))

    def _answer(self, method: str, *arguments: Any) -> tuple[Any, ServerError | None]:
        try:
            return getattr(self, method)(*arguments), None
        except ServerError as error:
            return None, error.detach()
        except Exception:
            logger.exception("A call to a model process failed")
            return None, ServerError("the server failed; its log has the details")

    def load(self, spec: ModelSpec) -> None:
        self._server.keep_also(self._token, spec.key)
        self._engine.load(spec, time.monotonic() + self._server.load_seconds)

    def run(
        self,
        model: ModelSpec | str,
        tensors: Tensors,
        names: Sequence[str],
        ticket: tuple[float, str, int],
        lightly: bool,
    ) -> RunResult:
        """`model` is a key if this connection has brought its spec before."""
        if isinstance(model, str):
            spec = self._specs[model]
        else:
            spec = self._specs[model.key] = model
        # On the CPU, the worker's own queue has given this run its turn.
        infer = self._engine.infer_unqueued if spec.gpu is None else self._engine.infer
        if lightly and spec.gpu is None:
            infer = self._engine.infer_lightly
        try:
            return infer(spec, tensors, names, Ticket(*ticket, self._has_left))
        except DeviceLost:
            self._server.blame([spec], "broke its GPU's context")
            raise
        finally:
            self._server.last_run = time.monotonic()

    def _has_left(self) -> bool:
        try:
            return not self._channel.sock.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def keep(self, keys: Collection[str], favoured: Collection[str]) -> set[str]:
        """Unloads what no worker wants any longer. Returns the keys that are not loaded."""
        self._server.keep_only(self._token, keys, favoured)
        return set(keys) - self._engine.warm_keys()

    def evict_idle(self) -> bool:
        return self._engine.evict_idle()


def main() -> None:
    # A terminal or a service manager signals the whole group, and the workers still have to drain.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    setup: Setup = pickle.load(sys.stdin.buffer)
    if setup.limits.held_gpu is None:
        with suppress(OSError):  # If the kernel must kill for memory, it should spare the workers.
            Path("/proc/self/oom_score_adj").write_text("500")
    tune_allocator()
    server, listener = ModelServer(setup), socket.socket(fileno=int(sys.argv[1]))
    threading.Thread(target=server.accept, args=[listener], name="accept", daemon=True).start()
    try:
        while True:
            server.watch()
            time.sleep(TICK_SECONDS)
    except Exception:
        logger.exception("A model process has failed")
        os._exit(1)


if __name__ == "__main__":
    main()
