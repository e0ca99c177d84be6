"""A worker's connections to one model process. Whichever worker first misses it starts it."""

import logging
import os
import pickle
import secrets
import select
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import psutil

from inference.engine.process.channel import Channel, new_shared_file
from inference.engine.process.messages import (
    EVICT_IDLE,
    TOKEN_BYTES,
    Setup,
    new_socket,
    socket_address,
)
from inference.engine.spec import process_name
from inference.errors import Unavailable
from inference.system.crash_log import Culprit, clear_dump, examine, has_dump, running_models
from inference.system.fork_server import PACKAGE_PARENT
from inference.system.run_folder import RunFolder
from inference.system.shared_files import try_lock

logger = logging.getLogger(__name__)

SERVER_MODULE = "inference.engine.process.server"
KILLED = "lost its process during a run (perhaps to the kernel's OOM killer)"
# A wait for a reply is interrupted this often, to look at the request's caller.
POLL_MILLISECONDS = 250
START_SECONDS = 60
MOST_STARTS = 2
ENDING_SECONDS = 1
RETRY_SECONDS = 0.005
# A channel that has grown past this gives its memory back after its call.
LARGEST_IDLE = 64 * 2**20


class Connection(Channel):
    """A channel to a model process. It knows which specs it has brought there."""

    def __init__(self, path: Path, token: bytes) -> None:
        files = new_shared_file(), new_shared_file()
        super().__init__(new_socket(), *files)
        self.known: set[str] = set()
        self.has_hung_up = self._is_owed_reply = False
        try:
            self.sock.settimeout(START_SECONDS)
            with socket_address(path) as address:
                self.sock.connect(address)
            socket.send_fds(self.sock, [token], files)
            self.pid: int = self.reply()
        except OSError:
            self.close()
            raise
        self.sock.setblocking(True)
        self._poller = select.poll()
        self._poller.register(self.sock, select.POLLIN)

    @property
    def is_reusable(self) -> bool:
        """Whatever is left unread of one caller's reply would go to the next caller."""
        return not (self._is_owed_reply or self.has_hung_up)

    def send(self, message: object) -> None:
        self._is_owed_reply = True
        super().send(message)

    def hang_up(self) -> None:
        """The process then drops the call if it is still queued. It replies either way."""
        self.has_hung_up = True
        with suppress(OSError):  # It has ended already.
            self.sock.shutdown(socket.SHUT_WR)

    def has_reply(self) -> bool:
        """Waits a moment for one."""
        return bool(self._poller.poll(POLL_MILLISECONDS))

    def reply(self) -> Any:
        """Returns the call's result, or raises its error."""
        result, error = self.receive(copy=True)
        self._is_owed_reply = False
        if error is None:
            return result
        try:
            raise error
        finally:
            del error  # Its traceback leads here, and the circle would keep the model loaded.

    def call(self, *message: object, seconds: float) -> Any:
        """Raises TimeoutError. Time for which this process is itself paused does not count."""
        self.send(message)
        waited = 0.0
        while not self.has_reply():
            waited += POLL_MILLISECONDS / 1000
            if waited > seconds:
                raise TimeoutError
        return self.reply()


class Link:
    """Owns this process's idle connections to one model process. It is safe from any thread."""

    def __init__(
        self, setup: Setup, blame: Callable[[Collection[Culprit]], None], is_own: bool
    ) -> None:
        """`blame` is told of each crash of that process, in just one of the host's workers."""
        self._setup, self._files, self._blame = setup, setup.files, blame
        self._is_own = is_own  # The process is one isolated model's.
        self._token = secrets.token_bytes(TOKEN_BYTES)
        self._idle: list[Connection] = []
        self._has_connected = False

    def send(self, message: Callable[[Connection], object]) -> Connection:
        """Returns the connection on which the reply will come. It must be given back."""
        while True:
            try:
                connection, is_new = self._idle.pop(), False
            except IndexError:
                connection, is_new = self.connect(), True
            try:
                connection.send(message(connection))
            except OSError:  # If it was idle, it led to a process that has ended since.
                connection.close()
                if is_new:
                    raise
            else:
                return connection

    def give_back(self, connection: Connection) -> None:
        if connection.is_reusable and connection.shared_bytes <= LARGEST_IDLE:
            self._idle.append(connection)
        else:
            connection.close()

    def close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def connect(self) -> Connection:
        """Starts the process if there is none."""
        ends, starts = time.monotonic() + START_SECONDS, 0
        while time.monotonic() < ends:
            with suppress(FileNotFoundError, ConnectionError):
                connection = Connection(self._files.socket, self._token)
                self._has_connected = True
                return connection
            lock = self._take_over()
            if lock is None:  # It is about to start, or to end.
                time.sleep(RETRY_SECONDS)
                continue
            try:
                if starts == MOST_STARTS:
                    break
                starts += 1
                self._start(lock)
            finally:
                os.close(lock)
        raise Unavailable("the model's process does not start; the server's log has the details")

    def kill(self, connection: Connection) -> None:
        """Ends a process that is frozen, and so cannot end itself."""
        logger.error("Model process %d has stopped answering, and is killed", connection.pid)
        with suppress(psutil.Error):
            process = psutil.Process(connection.pid)
            # If another container has started it, that number means something else here.
            if str(self._files.socket) in process.cmdline():
                process.kill()

    def examine_end(self) -> None:
        """Finds out why the process has ended, unless another thread or worker is first."""
        ends = time.monotonic() + ENDING_SECONDS
        while self._has_evidence() and time.monotonic() < ends:
            if (lock := self._take_over()) is not None:
                os.close(lock)
                return
            time.sleep(RETRY_SECONDS)

    def _take_over(self) -> int | None:
        """Returns the lock that the process holds while it lives, after seeing to its crash."""
        self._files.lock.parent.mkdir(mode=0o700, exist_ok=True)
        lock = try_lock(self._files.lock)
        if lock is None:
            return None
        try:
            if self._has_evidence():
                self._blame(examine(self._files.crash) or self._interrupted())
                clear_dump(self._files.crash)
                self._files.crash.running.unlink(missing_ok=True)
        except BaseException:
            os.close(lock)
            raise
        return lock

    def _has_evidence(self) -> bool:
        return has_dump(self._files.crash) or bool(self._interrupted())

    def _interrupted(self) -> set[Culprit]:
        """A kill for memory leaves no dump, and nor does a thread whose stack has overflowed.

        That is held only against a model that was alone in its process, and only by a worker that
        has outlived the process. Otherwise the whole server may have been killed.
        """
        if not (self._is_own and self._has_connected):
            return set()
        return {Culprit(number, KILLED) for number in running_models(self._files.crash).values()}

    def _start(self, lock: int) -> None:
        """The socket listens from now on, so callers just wait until the process is up."""
        self._files.socket.unlink(missing_ok=True)
        with new_socket() as listener, socket_address(self._files.socket) as address:
            listener.bind(address)
            listener.listen(socket.SOMAXCONN)
            # The path is there so that `kill`, and whoever runs `ps`, can tell them apart.
            command = ["-m", SERVER_MODULE, str(listener.fileno()), str(self._files.socket)]
            process = subprocess.Popen(
                [sys.executable, *command],
                stdin=subprocess.PIPE,
                pass_fds=(listener.fileno(), lock),
                cwd=PACKAGE_PARENT,
            )
        arguments = [pickle.dumps(self._setup)]
        threading.Thread(
            target=process.communicate, args=arguments, name="reaper", daemon=True
        ).start()


def free_gpu(folder: RunFolder, gpu: int) -> bool:
    """Has a GPU's shared process unload what it is not running. Says whether that was anything."""
    files = folder.model_process(process_name(gpu))
    try:
        with closing(Connection(files.socket, secrets.token_bytes(TOKEN_BYTES))) as connection:
            return bool(connection.call(EVICT_IDLE, seconds=START_SECONDS))
    except OSError:  # It is not running, or not answering.
        return False
