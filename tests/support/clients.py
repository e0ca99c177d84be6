"""Clients for the tests. They share no code with the server's codecs."""

import itertools
import json
import re
import socket
import struct
import subprocess
import threading
import time
from contextlib import contextmanager

import httpx

from benchmarks.servers import ORTSITE, clean_environment
from tests.support import in_process

CREATE, EXECUTE, DESTROY, LIST, GET, ERROR = 1, 5, 9, 21, 22, -1
_numbers = itertools.count()


def new_name():
    return f"model{next(_numbers)}"


def strict_json(text):
    def refuse(token):
        raise AssertionError(f"{token} is not JSON")

    return json.loads(text, parse_constant=refuse)


def ok(reply, status=200):
    assert reply.status_code == status, reply.text
    return strict_json(reply.content) if reply.content else None


def refused(reply, status, *words):
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/json"
    error = reply.json()
    assert error.keys() == {"error", "error_type"}
    is_openai = reply.url.path.startswith("/v1/embeddings") or re.fullmatch(
        r"/v1/models(/[^/]+(?<!:predict))?", reply.url.path
    )
    text = error["error"]["message"] if is_openai else error["error"]
    for word in words:
        assert word in text, text
    return text


class Api(httpx.Client):
    """A client of a real server, or of the site in this process if it is given that site's URL."""

    def __init__(self, url, key=None, **options):
        if httpx.URL(url).host == in_process.HOST:
            options["transport"] = in_process.Transport()
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        super().__init__(base_url=url, headers=headers, timeout=120, **options)
        self.key = key

    def fresh(self):
        """A client with a new connection for each request, which so reaches every worker."""
        return Api(self.base_url, self.key, limits=httpx.Limits(max_keepalive_connections=0))

    def upload(self, name, content, version="1", **query):
        return self.put(f"/api/models/{name}/versions/{version}", content=content, params=query)

    def serve(self, content, **query):
        name = new_name()
        ok(self.upload(name, content, **query), 201)
        return name

    def remove(self, name):
        """The model, with all that it holds."""
        self.delete(f"/api/models/{name}?force=true").raise_for_status()

    def run(self, name, body, version="1"):
        content = body if isinstance(body, bytes | str) else json.dumps(body)
        return self.post(f"/api/sessions/{name}/{version}", content=content)

    def create(self, name, version="1", **option):
        return self.post(
            "/api/sessions", json={"model": name, "version": version, "option": option}
        )

    def log_in(self, user, password, **headers):
        """To the admin. Says whether it worked."""
        token = self.get("/admin/login/").cookies["csrftoken"]
        form = {"username": user, "password": password, "csrfmiddlewaretoken": token}
        return self.post("/admin/login/", data=form, headers=headers).status_code == 302

    def preset(self, **fields):
        return ok(self.post("/api/presets", json={"name": new_name(), **fields}), 201)["name"]


class Tcp:
    def __init__(self, port, key=None):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=60)
        self.reader = self.socket.makefile("rb")
        self.key = key

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.reader.close()
        self.socket.close()

    def frame(self, task, post=b"", **fields):
        text = json.dumps(fields | ({"api_key": self.key} if self.key else {})).encode()
        return struct.pack(">hqqq", task, len(text) + len(post), len(text), len(post)) + text + post

    def receive(self):
        task, length, json_length, post_length = struct.unpack(">hqqq", self._read(26))
        assert (length, post_length) == (json_length, 0)
        return task, strict_json(self._read(length))

    def _read(self, size):
        block = self.reader.read(size)
        if len(block) < size:
            raise EOFError
        return block

    def call(self, task, post=b"", **fields):
        self.socket.sendall(self.frame(task, post, **fields))
        return self.receive()


class InProcessTcp:
    """Makes the same calls as `Tcp`, to the site in this process."""

    def __init__(self, key=None):
        self._credentials = {"api_key": key} if key else {}

    def call(self, task, post=b"", **fields):
        text = json.dumps(fields | self._credentials).encode()
        reply = in_process.answer_frame(task, text, post)
        task, length, json_length, post_length = struct.unpack_from(">hqqq", reply)
        assert (length, json_length, post_length) == (len(reply) - 26, length, 0)
        return task, strict_json(reply[26:])


def command(*arguments, environment=None, status=0, seconds=300):
    done = subprocess.run(
        [*ORTSITE, *map(str, arguments)],
        env=clean_environment(environment),
        capture_output=True,
        text=True,
        timeout=seconds,
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def eventually(check, seconds=20):
    ends = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < ends, "it never came true"
        time.sleep(0.05)
    return result


@contextmanager
def traffic(api, call, clients=4):
    """Repeat `call(client)` during the block. Gives its results; an exception fails the test."""
    results, failures, stop = [], [], threading.Event()

    def repeat():
        with Api(api.base_url, api.key) as client:
            try:
                while not stop.wait(0.005):
                    results.append(call(client))
            except Exception as error:
                failures.append(error)

    threads = [threading.Thread(target=repeat) for _ in range(clients)]
    for thread in threads:
        thread.start()
    try:
        eventually(lambda: len(results) > clients or failures)
        yield results
        seen = len(results)
        eventually(lambda: len(results) > seen + 2 * clients or failures)
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert not failures
