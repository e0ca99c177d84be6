"""Clients that stall, inflate, flood and never read. They only ever connect to loopback."""

import http.client
import json
import re
import resource
import socket
import ssl
import struct
import threading
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from tests.support.models import INT64, build, node, tensor

LOOPBACK = "127.0.0.1"
EXECUTE, CREATE = 5, 1


def head(path, key=None, *lines, method="POST", version="1.1"):
    first = [f"{method} {path} HTTP/{version}", "Host: localhost"]
    authorization = [f"Authorization: Bearer {key}"] if key else []
    return "\r\n".join([*first, *authorization, *lines, "", ""]).encode()


def request(path, key, body, *lines):
    return head(path, key, f"Content-Length: {len(body)}", *lines) + body


def frame(kind, text, post_length=0):
    return struct.pack(">hqqq", kind, len(text) + post_length, len(text), post_length) + text


def unfinished_http(path, key=None):
    """Returns the beginnings of requests, by name. `path` is an inference's."""
    form = "Content-Type: application/x-www-form-urlencoded"
    upload = "/api/models/unfinished/versions/1"
    return {
        "nothing": b"",
        "one letter": b"P",
        "an odd byte": b"\1",
        "a TLS hello": tls_hello()[:40],
        "half a head": head(path, key)[:-4],
        "a long head": head(path, key, *[f"X-{n}: {'a' * 4000}" for n in range(3)])[:-4],
        "a small body": head(path, key, "Content-Length: 100") + b"{",
        "a large body": head(path, key, "Content-Length: 30000000") + b"{",
        "chunks": head(path, key, "Transfer-Encoding: chunked") + b"fffff\r\n{",
        "an expectation": head(path, key, "Content-Length: 100", "Expect: 100-continue"),
        "HTTP/1.0": head(path, key, "Content-Length: 100000", version="1.0") + b"{",
        "embeddings": head("/v1/embeddings", key, "Content-Length: 100000") + b"{",
        "a preset": head("/api/presets", key, "Content-Length: 100000") + b"{",
        "health": head("/health", None, "Content-Length: 100000", method="GET"),
        "a login": head("/admin/login/", None, form, "Content-Length: 1000") + b"u",
        "a large login": head("/admin/login/", None, form, "Content-Length: 2000000") + b"u",
        "a huge login": head("/admin/login/", None, form, "Content-Length: 2000000000") + b"u",
        "a chunked login": head("/admin/login/", None, form, "Transfer-Encoding: chunked"),
        "a keyless upload": head(upload, None, "Content-Length: 2000000000", method="PUT"),
    }


def unfinished_tcp():
    create = json.dumps({"model": "unfinished", "version": "1"}).encode()
    return {
        "one byte": b"\0",
        "a small frame": frame(EXECUTE, b"{" * 100)[:-90],
        "a large frame": struct.pack(">hqqq", EXECUTE, 2**24, 2**24, 0) + b"{",
        "a keyless model": frame(CREATE, create, 2**31),
    }


def unfinished_tls():
    """These are for the HTTPS port, with no TLS around them."""
    return {"nothing": b"", "half a hello": tls_hello()[:40], "a whole hello": tls_hello()}


def stalled_upload(name, key):
    path = f"/api/models/{name}/versions/1"
    return head(path, key, "Content-Length: 2000000000", method="PUT") + bytes(1000)


@cache
def tls_hello():
    written = ssl.MemoryBIO()
    client = ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), written, False, "localhost")
    with suppress(ssl.SSLWantReadError):
        client.do_handshake()
    return written.read()


def connect(port, tls=None):
    """`tls` is a context that trusts the server."""
    sock = socket.create_connection((LOOPBACK, port), timeout=60)
    return tls.wrap_socket(sock, server_hostname=LOOPBACK) if tls else sock


@contextmanager
def holding(port, beginnings, count, tls=None):
    """Gives `count` connections, each of which has sent one of the beginnings and reads nothing."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ExitStack() as stack:
        sockets = []
        for beginning in islice(cycle(beginnings), count):
            sockets.append(stack.enter_context(connect(port, tls)))
            with suppress(OSError):  # It may have been refused already.
                sockets[-1].sendall(beginning)
        yield sockets


@contextmanager
def trickling(sockets, seconds=5):
    """Sends one more byte on each every so many seconds, spread evenly, until the block ends."""
    stop, step = threading.Event(), max(1, len(sockets) // 500)

    def drip():
        for start in cycle(range(0, len(sockets), step)):
            if stop.wait(seconds * step / len(sockets)):
                return
            for sock in sockets[start : start + step]:
                with suppress(OSError):
                    sock.send(b"a")

    thread = threading.Thread(target=drip)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def read_reply(sock):
    """Returns the status and the body of one HTTP reply."""
    with http.client.HTTPResponse(sock) as reply:
        reply.begin()
        return reply.status, reply.read()


def send_at_once(port, message, count):
    """Sends an HTTP request on so many connections, and counts the statuses of the replies."""

    def send(_):
        with connect(port) as sock:
            sock.sendall(message)
            return read_reply(sock)[0]

    with ThreadPoolExecutor(count) as pool:
        return Counter(pool.map(send, range(count)))


def inflating(path, key, size):
    """Returns a request of a thousandth of the size, which is `{"x": [0,0,...]}` once inflated."""
    body = b'{"x": [' + b"0," * (size // 2 - 5) + b"0]}"
    return request(path, key, zlib.compress(body, wbits=31), "Content-Encoding: gzip")


def zeros_model():
    """Gives as many float zeros as `size` says."""
    return build(
        [node("ConstantOfShape", "size", "y")], [tensor("size", [1], INT64)], [tensor("y", ["N"])]
    )


def large_reply(name, key, size, binary=True):
    """Returns a small request, to which `zeros_model` replies with about `size` bytes."""
    sent = {"name": "size", "datatype": "INT64", "shape": [1], "data": [size // 4]}
    body = json.dumps({"inputs": [sent], "parameters": {"binary_data_output": binary}})
    return request(f"/v2/models/{name}/infer", key, body.encode())


@contextmanager
def peak_growth(process):
    """Gives a function that says by how many bytes the process's memory has grown at its peak."""

    folder = Path("/proc", str(process.pid))

    def status(name):
        return int(re.findall(rf"{name}:\s*(\d+)", (folder / "status").read_text())[0]) * 1024

    (folder / "clear_refs").write_text("5")  # This resets the peak.
    before = status("VmRSS")
    yield lambda: status("VmHWM") - before


def large_bodies(size):
    """Returns JSON bodies of about this size, by name, with their element types and statuses."""

    def repeated(item, last=None):
        return b'{"x": [' + (item + b",") * (size // (len(item) + 1)) + (last or item) + b"]}"

    row = json.dumps(np.random.default_rng(0).random(50).tolist()).encode()
    return {
        "decimals in rows": (repeated(row), "float", 200),
        "zeros": (repeated(b"0"), "float", 200),
        "zeros as int64": (repeated(b"0"), "int64", 200),
        "rows of one zero": (repeated(b"[0]"), "int64", 200),
        "bare NaNs, for the plain reader": (repeated(b"NaN"), "float", 200),
        "a wrong value at the end": (repeated(b"0", b'"a"'), "float", 400),
        "a syntax error at the end": (repeated(b"0", b"0 0"), "float", 400),
        "long strings": (repeated(b'"%s"' % (b"a" * 1000)), "string", 200),
        "short strings": (repeated(b'"ab"'), "string", 413),
        "empty objects in an ignored key": (
            repeated(b"{}").replace(b'"x"', b'"x": [1], "other"'),
            "float",
            200,
        ),
    }


def counting_model(kind):
    """Takes a tensor of any shape, and gives only the number of its values."""
    element = {"float": 1, "int64": 7, "string": 8}[kind]
    return build([node("Size", "x", "y")], [tensor("x", None, element)], [tensor("y", [], INT64)])
