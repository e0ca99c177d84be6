"""What the tests of child processes have a child do."""

import ctypes
import os
import signal
import sys
import time
from pathlib import Path

import psutil

from inference.errors import BadRequest
from inference.system.child import private_memory

calls = []


def describe(value=None):
    calls.append(value)
    os.environ["LEFT_BY_A_CHILD"] = os.environ.get("LEFT_BY_A_CHILD", "") + "x"
    print("Libraries print too.")
    yield {
        "calls": calls,
        "left": os.environ["LEFT_BY_A_CHILD"],
        "variable": os.environ.get("SET_BY_THE_TEST"),
        "pid": os.getpid(),
        "server": os.getppid(),
        "server_threads": psutil.Process().parent().num_threads(),
        "descriptors": psutil.Process().num_fds(),
        "has_runtime": "onnxruntime" in sys.modules,
    }


def crash(after_answer):
    if after_answer:
        yield {"first": True}
    os.kill(os.getpid(), signal.SIGSEGV)


def refuse():
    yield {"first": True}
    raise BadRequest("it is no good")


def hang(pid_file):
    Path(pid_file + ".new").write_text(str(os.getpid()))
    Path(pid_file + ".new").rename(pid_file)
    ctypes.PyDLL(None).sleep(600)  # It keeps the GIL, as the runtime may throughout a load.
    yield {}


def allocate(size, seconds=0):
    before = private_memory()
    block = b"x" * size
    time.sleep(seconds)
    yield {"grown": private_memory() - before, "size": len(block)}


def print_parent():
    print(os.getppid(), "tests.system.starts_a_thread" in sys.modules, flush=True)
