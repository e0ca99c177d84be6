"""What a worker and a model process say to each other."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from inference.engine.limits import Limits
from inference.engine.load_check.checker import LoadChecker
from inference.system.run_folder import ProcessFiles, RunFolder

# A call is a tuple of one of these and its arguments. Each names a method of `Peer`, in server.py.
LOAD, RUN, KEEP, EVICT_IDLE = "load", "run", "keep", "evict_idle"
# A reply is a pair of a result and a ServerError, of which one is None. A new connection begins
# with the caller's token and the two shared files, and gets the process's id as its reply.
TOKEN_BYTES = 16
LONGEST_SOCKET_PATH = 100


@dataclass(frozen=True)
class Setup:
    """What a model process is started with."""

    folder: RunFolder
    files: ProcessFiles
    limits: Limits  # with the GPU that it holds, if any
    checker: LoadChecker


@contextmanager
def socket_address(path: Path) -> Iterator[str]:
    """Gives a name for the path that is short enough for a socket."""
    if len(os.fsencode(path)) <= LONGEST_SOCKET_PATH:
        yield str(path)
        return
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)


def new_socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX)
