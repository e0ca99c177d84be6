"""A worker's connections to one model process. Whichever worker first misses it starts it."""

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
from inference.system.child import PACKAGE_PARENT
from inference.system.crash_log import Culprit, clear_dump, examine, has_dump
from inference.system.run_folder import RunFolder
from inference.system.shared_files import try_lock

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
        self.is_reusable = True
        try:
            self.sock.settimeout(START_SECONDS)
            with socket_address(path) as address:
                self.sock.connect(address)
            socket.send_fds(self.sock, [token], files)
            self.receive(copy=True)
        except OSError:
            self.close()
            raise
        self.sock.setblocking(True)
        self._poller = select.poll()
        self._poller.register(self.sock, select.POLLIN)

    def has_reply(self) -> bool:
        """Waits a moment for one."""
        return bool(self._poller.poll(POLL_MILLISECONDS))

    def reply(self) -> Any:
        """Returns the call's result, or raises its error."""
        result, error = self.receive(copy=True)
        if error is None:
            return result
        try:
            raise error
        finally:
            del error  # Its traceback leads here, and the circle would keep the model loaded.

    def call(self, *message: object) -> Any:
        self.send(message)
        return self.reply()


class Link:
    """Owns this process's idle connections to one model process. It is safe from any thread."""

    def __init__(self, setup: Setup, blame: Callable[[Collection[Culprit]], None]) -> None:
        """`blame` is told of each crash of that process, in just one of the host's workers."""
        self._setup, self._files, self._blame = setup, setup.files, blame
        self._token = secrets.token_bytes(TOKEN_BYTES)
        self._idle: list[Connection] = []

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
                return Connection(self._files.socket, self._token)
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

    def examine_end(self) -> None:
        """Finds out why the process has ended, unless another thread or worker is first."""
        ends = time.monotonic() + ENDING_SECONDS
        while has_dump(self._files.crash) and time.monotonic() < ends:
            if (lock := self._take_over()) is not None:
                os.close(lock)
                return
            time.sleep(RETRY_SECONDS)

    def _take_over(self) -> int | None:
        """Returns the lock that the process holds while it lives, after seeing to its crash."""
        self._files.lock.parent.mkdir(mode=0o700, exist_ok=True)
        lock = try_lock(self._files.lock)
        if lock is not None and has_dump(self._files.crash):
            try:
                self._blame(examine(self._files.crash))
                clear_dump(self._files.crash)
            except BaseException:
                os.close(lock)
                raise
        return lock

    def _start(self, lock: int) -> None:
        """The socket listens from now on, so callers just wait until the process is up."""
        self._files.socket.unlink(missing_ok=True)
        with new_socket() as listener, socket_address(self._files.socket) as address:
            listener.bind(address)
            listener.listen(socket.SOMAXCONN)
            command = ["-m", "inference.engine.process.server", str(listener.fileno())]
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
            return bool(connection.call(EVICT_IDLE))
    except OSError:  # It is not running.
        return False
