"""Starts child processes in milliseconds, by forking one that has imported their libraries.

A worker cannot be forked, as it has threads and sessions. The fork server has neither, and never
reads what a child is asked to do, so every child starts from the same state.

A request is one byte with four descriptors: the child's three standard streams, and a channel. On
the channel the server sends the child's process id, or a negated errno, and later its exit code.
The child is killed when the caller's end of the channel closes.
"""

import gc
import importlib
import os
import pkgutil
import selectors
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil

from inference.errors import Unavailable

PACKAGE_PARENT = Path(__file__).parents[2]
IDLE_SECONDS = 15
START_SECONDS = 120
ENDING_SECONDS = 10
NUMBER = struct.Struct("i")


class Child:
    """A process that the fork server has started. One thread at a time may use it."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._code: int | None = None
        self.pid = self._receive(START_SECONDS)
        if self.pid < 0:
            raise OSError(-self.pid, os.strerror(-self.pid))
        self._process: psutil.Process | None = None  # It is never taken for a later one of that id.
        with suppress(psutil.Error):
            self._process = psutil.Process(self.pid)

    def wait(self, seconds: float) -> int | None:
        """Returns its exit code as `subprocess` would, or None if it is still running."""
        if self._code is None:
            try:
                self._code = self._receive(seconds)
            except TimeoutError:
                return None
            except ConnectionError:
                raise Unavailable("the process that starts checks was ended; try again") from None
        return self._code

    def kill(self) -> None:
        """Returns once it has gone, so that it writes nothing more."""
        with self._channel, suppress(OSError, Unavailable):
            self._channel.shutdown(socket.SHUT_WR)
            self.wait(ENDING_SECONDS)
        if self._code is None and self._process:
            # The server has been killed, and a child that is inside the runtime cannot notice that.
            deadline = time.monotonic() + ENDING_SECONDS
            with suppress(psutil.Error):
                self._process.kill()
                while self._process.status() != psutil.STATUS_ZOMBIE:
                    if time.monotonic() > deadline:
                        break
                    time.sleep(0.01)

    def _receive(self, seconds: float) -> int:
        self._channel.settimeout(seconds)
        if not (message := self._channel.recv(NUMBER.size)):
            raise ConnectionError("the fork server has ended")
        return int(NUMBER.unpack(message)[0])


class ForkServer:
    """Owns one server process, which is started when it is needed. It is safe from any thread.

    Each child calls `main`, a `module:function`. The server imports the module `preload` first. It
    ends when it has been idle for a while, and when this process does.
    """

    def __init__(self, main: str, preload: str, idle_seconds: float = IDLE_SECONDS) -> None:
        self._command = [sys.executable, "-m", __name__, str(idle_seconds), main, preload]
        self._lock = threading.Lock()
        self._running: tuple[socket.socket, subprocess.Popen[bytes]] | None = None
        os.register_at_fork(after_in_child=self._forget)

    def start(self) -> None:
        """Has the server begin its imports now, and does not wait for them."""
        with self._lock:
            self._control()

    def fork(self, streams: Sequence[int]) -> Child:
        """Starts a child, with these descriptors as its standard input, output and error."""
        try:
            with suppress(ConnectionError):  # The server may have just ended, for being idle.
                return self._request(streams)
            return self._request(streams)
        except OSError as error:
            raise Unavailable(f"a process for the check cannot be started: {error}") from None

    def stop(self) -> None:
        """Ends the server and its children. The next `fork` starts another."""
        with self._lock:
            running, self._running = self._running, None
        if running:
            control, process = running
            control.close()
            with suppress(psutil.Error):
                if not psutil.Process(process.pid).children():  # It may be busy importing.
                    process.kill()
            with suppress(subprocess.TimeoutExpired):
                process.wait(ENDING_SECONDS)

    def _request(self, streams: Sequence[int]) -> Child:
        ours, theirs = socket.socketpair()
        control = None
        try:
            with theirs, self._lock:
                control = self._control()
                socket.send_fds(control, [b"!"], [*streams, theirs.fileno()])
            return Child(ours)
        except BaseException as error:
            ours.close()
            if isinstance(error, ConnectionError):
                with self._lock:
                    if self._running and self._running[0] is control:
                        self._disconnect()
            raise

    def _control(self) -> socket.socket:
        if self._running is None:
            ours, theirs = socket.socketpair()
            with theirs:
                process = subprocess.Popen(
                    self._command,
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd=PACKAGE_PARENT,
                    # NumPy would otherwise start threads as it is imported.
                    env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                )
            # Unless it is waited for, it stays in the table of processes once it has ended.
            threading.Thread(target=process.wait, name="reaper", daemon=True).start()
            self._running = ours, process
        return self._running[0]

    def _disconnect(self) -> None:
        if self._running:
            self._running[0].close()
            self._running = None

    def _forget(self) -> None:
        """A fork of this process must not keep the server alive, nor inherit a held lock."""
        self._lock = threading.Lock()
        self._disconnect()


class _Server:
    """The server's own side, which has one thread."""

    def __init__(self, main: Callable[[], object]) -> None:
        self._main = main
        self._control = socket.socket(fileno=os.dup(0))
        self._signals, self._signalling = socket.socketpair()
        self._selector = selectors.PollSelector()  # A child would share an epoll with it.
        self._channels: dict[int, socket.socket] = {}  # by the child's process id

    def serve(self, idle_seconds: float) -> None:
        self._signalling.setblocking(False)
        signal.set_wakeup_fd(self._signalling.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for each in (self._control, self._signals):
            self._selector.register(each, selectors.EVENT_READ)
        while events := self._selector.select(None if self._channels else idle_seconds):
            key = events[0][0]  # Dealing with one event may outdate the others.
            if key.fileobj is self._signals:
                self._signals.recv(4096)
                self._report_endings()
            elif key.fileobj is not self._control:
                self._selector.unregister(key.fileobj)
                os.kill(key.data, signal.SIGKILL)
            elif descriptors := socket.recv_fds(self._control, 1, 4)[1]:
                self._fork(descriptors[:3], socket.socket(fileno=descriptors[3]))
            else:
                break
        for pid in self._channels:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)

    def _fork(self, streams: list[int], channel: socket.socket) -> None:
        try:
            pid = os.fork()
        except OSError as error:  # The children that are under way need not fail too.
            with channel:
                _send(channel, -(error.errno or 1))
        else:
            self._channels[pid] = channel
            if not pid:
                self._become_child(streams)
            self._selector.register(channel, selectors.EVENT_READ, pid)
            _send(channel, pid)
        for stream in streams:
            os.close(stream)

    def _become_child(self, streams: list[int]) -> NoReturn:
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for each in (self._control, self._signals, self._signalling, *self._channels.values()):
                each.close()
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
                os.close(stream)
            self._main()
            os._exit(0)  # Tearing sessions down in order takes time, and gains nothing.
        finally:
            os._exit(1)

    def _report_endings(self) -> None:
        for pid in list(self._channels):
            has_ended, status = os.waitpid(pid, os.WNOHANG)
            if has_ended:
                with self._channels.pop(pid) as channel:
                    with suppress(KeyError):
                        self._selector.unregister(channel)
                    _send(channel, os.waitstatus_to_exitcode(status))


def _send(channel: socket.socket, number: int) -> None:
    with suppress(ConnectionError):  # The caller has gone.
        channel.sendall(NUMBER.pack(number))


def _main(idle_seconds: str, main: str, preload: str = "") -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.disable()
    if preload:
        with suppress(Exception):  # A child that needs the module meets the error, and reports it.
            importlib.import_module(preload)
        # A thread does not survive a fork, and nor does CUDA, which has threads. If a library has
        # started any, each child imports for itself.
        if psutil.Process().num_threads() > 1:
            os.execv(sys.executable, sys.orig_argv[:-1])
    server = _Server(pkgutil.resolve_name(main))
    gc.freeze()  # A child's collector would copy every page that has an object.
    gc.enable()
    server.serve(float(idle_seconds))
    os._exit(0)


if __name__ == "__main__":
    _main(*sys.argv[1:])
