"""Calls a function in a fresh process, because a model can crash or exhaust the one it loads in.

The function is a generator of JSON objects, and the last one that it yields is the answer. It can
so secure an answer first, and then try for a better one at the risk of the process.
"""

import json
import os
import pkgutil
import re
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import IO, Any

import psutil

from inference.errors import (
    DeviceFull,
    DeviceLost,
    DeviceUnreachable,
    LoadFailed,
    ProviderFailed,
    ServerError,
    Unavailable,
)
from inference.system.fork_server import Child, ForkServer
from inference.wording import shorten, size_text

POLL_SECONDS = 0.01
# These are no fault of the model's. A child's lost context is nothing to its parent.
DEVICE_ERRORS: dict[str, type[ServerError]] = {
    **{kind.__name__: kind for kind in (DeviceFull, DeviceUnreachable, Unavailable)},
    DeviceLost.__name__: Unavailable,
}

fork_server = ForkServer(f"{__name__}:answer_call", preload="inference.engine.load_check.in_child")


def call_in_child(
    function: str, arguments: Mapping[str, Any], seconds: float, memory: int | None = None
) -> dict[str, Any]:
    """Calls `module:function`. With no answer, raises LoadFailed, or Unavailable for a GPU."""
    with tempfile.TemporaryFile() as answers, tempfile.TemporaryFile() as log:
        # The environment may have changed since the fork server was started.
        call = json.dumps([function, arguments, dict(os.environ)]).encode() + b"\n"
        ours, theirs = socket.socketpair()
        with ours, theirs:
            child = fork_server.fork([theirs.fileno(), answers.fileno(), log.fileno()])
            try:
                theirs.close()
                ending = _supervise(child, partial(ours.sendall, call), seconds, memory)
            finally:
                child.kill()
        answers.seek(0)
        whole = [line for line in answers if line.endswith(b"\n")]
        if not whole:
            raise LoadFailed(f"{ending}{_last_complaint(log, anything=True)}")
        answer: dict[str, Any] = json.loads(whole[-1])
        if "refusal" in answer:
            detail = _last_complaint(log) if answer["kind"] == ProviderFailed.__name__ else ""
            raise DEVICE_ERRORS.get(answer["kind"], LoadFailed)(answer["refusal"] + detail)
        return answer


def _supervise(child: Child, begin: Callable[[], None], seconds: float, memory: int | None) -> str:
    """Waits until the child has ended or has passed a limit, and says which."""
    deadline, code, has_begun = time.monotonic() + seconds, None, False
    while code is None:
        if time.monotonic() > deadline:
            return f"loading took more than {seconds:g} seconds (--load-timeout)"
        # Polled, since an address-space limit would stop CUDA from starting.
        with suppress(psutil.Error):
            if memory and private_memory(child.pid) > memory:
                return f"loading needed more than {size_text(memory)} of memory"
        if not has_begun:  # A quick child would be done before the first look at its memory.
            has_begun = True
            with suppress(ConnectionError):  # How it has ended will say why.
                begin()
        code = child.wait(POLL_SECONDS)
    if code < 0:
        return f"loading crashed ONNX Runtime ({signal.strsignal(-code)})"
    return "loading failed"


def private_memory(pid: int | None = None) -> int:
    """Returns resident memory, less the mapped files that other processes share."""
    usage = psutil.Process(pid).memory_info()
    return int(usage.rss - getattr(usage, "shared", 0))


def _last_complaint(log: IO[bytes], anything: bool = False) -> str:
    log.seek(max(0, log.seek(0, os.SEEK_END) - 16384))
    text = re.sub(r"\x1b\[[\d;]*m", "", log.read().decode(errors="replace"))
    lines = re.findall(r"with error: (.+)", text) or (text.strip().splitlines() if anything else [])
    return f" ({shorten(lines[-1], 300)})" if lines else ""


def _exit_with_caller() -> None:
    sys.stdin.read()
    os._exit(1)


def answer_call() -> None:
    """Is all that a child does."""
    # Libraries print to standard output, which must carry only the answers.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    function, arguments, environment = json.loads(sys.stdin.readline())
    os.environ.clear()
    os.environ.update(environment)
    threading.Thread(target=_exit_with_caller, daemon=True).start()
    try:
        for answer in pkgutil.resolve_name(function)(**arguments):
            print(json.dumps(answer), file=answers)
    except ServerError as error:
        print(json.dumps({"refusal": str(error), "kind": type(error).__name__}), file=answers)
    except Exception as error:
        print(repr(error), file=sys.stderr, flush=True)
