"""Sends load: wrk for HTTP, and a small client of our own for what wrk cannot speak."""

import json
import multiprocessing
import re
import selectors
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.cases import Request
from inference.codecs.frames import HEADER, FrameType
from inference.system.resources import usable_cpus

SCRIPT = """
wrk.method = "POST"
wrk.body = io.open(%s, "rb"):read("*a")
function done(summary, latency)
  local errors = summary.errors
  local each = 1e6 / summary.duration
  print(string.format("RESULT %%f %%f %%f %%f %%d", (summary.requests - errors.status) * each,
    latency:percentile(50) / 1000, latency:percentile(99) / 1000, errors.status * each,
    errors.connect + errors.read + errors.write + errors.timeout))
end
"""
# Each request has a header of its own, as under a tracing proxy, so no head is seen twice.
# One in a hundred is marked as sampled.
UNIQUE_HEADS = """
local count, before, after = 0
function init()
  before, after = wrk.format():match("^(.-\\r\\n)(.*)$")
end
function request()
  count = count + 1
  local sampled = count % 100 == 0 and 1 or 0
  local header = string.format("traceparent: 00-%032x-%016x-%02x\\r\\n", count, count, sampled)
  return before .. header .. after
end
"""
# Each line of the body is a body of its own, and they are sent in turn.
BY_LINE = """
local requests, count = {}, 0
function init()
  for line in wrk.body:gmatch("[^\\n]+") do
    table.insert(requests, wrk.format(nil, nil, nil, line))
  end
end
function request()
  count = count + 1
  return requests[count % #requests + 1]
end
"""
CPUS_A_SENDER, CONNECTIONS_A_SENDER = 4, 16
PAUSE = "function delay() return math.random(%d) end"


class Timing(NamedTuple):
    rate: float  # a second
    p50: float = 0  # milliseconds
    p99: float = 0
    refused: float = 0  # a second, and not part of the rate


def _senders(connections: int) -> int:
    """One thread cannot send large bodies as fast as a host with many cores takes them."""
    return max(1, min(usable_cpus() // CPUS_A_SENDER, connections // CONNECTIONS_A_SENDER))


def wrk(
    url: str,
    request: Request,
    headers: Mapping[str, str],
    connections: int,
    seconds: float,
    unique_heads: bool = False,
    pause_ms: int = 0,
    by_line: bool = False,
) -> Timing:
    """With a pause before each request, it keeps offering load that is refused, and allows that."""
    with tempfile.TemporaryDirectory() as folder:
        body, script = Path(folder, "body"), Path(folder, "post.lua")
        body.write_bytes(request.body)
        script.write_text(
            SCRIPT % json.dumps(str(body))
            + UNIQUE_HEADS * unique_heads
            + BY_LINE * by_line
            + (PAUSE % (2 * pause_ms)) * bool(pause_ms)
        )
        command = ["wrk", f"-t{_senders(connections)}", f"-c{connections}"]
        command += [f"-d{round(seconds)}s", "--timeout", "120s"]
        for name, value in {
            "Content-Type": "application/json",
            **headers,
            **request.headers,
        }.items():
            command += ["-H", f"{name}: {value}"]
        command += ["-s", str(script), url + request.path]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    *figures, errors = map(float, re.findall(r"RESULT (.*)", output)[0].split())
    if errors or (figures[-1] and not pause_ms):
        raise RuntimeError(f"requests to {url}{request.path} failed:\n{output}")
    return Timing(*figures)


def reply_size(start: bytes) -> int:
    """Returns the whole size of a successful HTTP reply or TCP frame, from its first bytes."""
    if start.startswith(b"HTTP/1.1 200"):
        end = start.index(b"\r\n\r\n")
        return end + 4 + int(start[start.rindex(b" ", 0, end) : end])  # Content-Length comes last.
    assert not start.startswith(b"HTTP"), start
    task, length, _, _ = HEADER.unpack_from(start)
    assert task == FrameType.EXECUTE, start
    return int(HEADER.size + length)


def as_bytes(request: Request, headers: Mapping[str, str]) -> bytes:
    fields = {
        "Host": "localhost",
        **headers,
        **request.headers,
        "Content-Length": len(request.body),
    }
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"POST {request.path} HTTP/1.1\r\n{lines}\r\n".encode() + request.body


def repeat_in_processes(port: int, message: bytes, connections: int, seconds: float) -> Timing:
    """Stands in for wrk, where that is not installed. It gives no latencies."""
    count, context = _senders(connections), multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(count, context) as pool:
        arguments = manager.Barrier(count), port, message, connections // count, seconds
        senders = [pool.submit(_repeat_together, *arguments) for _ in range(count)]
        return Timing(sum(each.result().rate for each in senders))


def _repeat_together(ready: Any, *arguments: Any) -> Timing:
    ready.wait()
    return repeat_bytes(*arguments)


def repeat_bytes(port: int, message: bytes, connections: int, seconds: float) -> Timing:
    poller, answered = selectors.DefaultSelector(), 0
    missing = {}
    for _ in range(connections):
        sock = socket.create_connection(("127.0.0.1", port))
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        poller.register(sock, selectors.EVENT_READ, sock)
        missing[sock] = 0
    started = time.perf_counter()
    for sock in missing:
        sock.sendall(message)
    while (elapsed := time.perf_counter() - started) < seconds:
        for key, _ in poller.select(0.1):
            sock = key.data
            block = sock.recv(missing[sock] or 4096)
            missing[sock] = (missing[sock] or reply_size(block)) - len(block)
            if not missing[sock]:
                answered += 1
                sock.sendall(message)
    for sock in missing:
        sock.close()
    return Timing(answered / elapsed)
