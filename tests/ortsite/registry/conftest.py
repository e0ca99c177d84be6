"""Runs the registry's commands in this process, on the data folder and over HTTP."""

import json
import os
import signal
import sys
from dataclasses import dataclass

import httpx
import httpx2
import pytest

from ortsite import cli
from tests.support import in_process


@dataclass
class Done:
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def to_site(request):
    """The client's library is not the one that the site's transport is written for."""
    body = request.read()
    with httpx.Client(transport=in_process.Transport()) as client:
        reply = client.request(
            request.method, str(request.url), headers=request.headers.raw, content=body
        )
    return httpx2.Response(reply.status_code, headers=reply.headers.raw, content=reply.content)


@pytest.fixture
def run(site, monkeypatch, capsys):
    """Gives a function that runs a command line, with these variables, and checks its status."""
    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", lambda _, each: to_site(each))
    monkeypatch.setattr("django.setup", lambda: None)  # Doing it again would reset the logging.
    handlers = {each: signal.getsignal(each) for each in (signal.SIGTERM, signal.SIGHUP)}

    def run(*words, status=0, **variables):
        with monkeypatch.context() as patch, in_process.without_children():
            variables = {"DATA_DIR": site.data} | variables
            ours = {f"ONNX_SERVER_{name}": str(value) for name, value in variables.items()}
            others = {
                name: each for name, each in os.environ.items() if "proxy" not in name.lower()
            }
            patch.setattr(os, "environ", others | ours)
            patch.setattr(sys, "argv", ["ortsite", *map(str, words)])
            try:
                code = cli.main()
            except SystemExit as stop:
                code = stop.code
        out, err = capsys.readouterr()
        if isinstance(code, str):
            code, err = 1, err + code
        assert (code or 0) == status, out + err
        return Done(out, err)

    yield run
    for ending, handler in handlers.items():
        signal.signal(ending, handler)


@pytest.fixture
def remote(run, site):
    def remote(*words, key=site.key, **more):
        return run(*words, URL=site.url, API_KEY=key, **more)

    return remote


@pytest.fixture(params=["run", "remote"], ids=["local", "remote"])
def ortsite(request):
    """A test that uses this holds for both kinds of client."""
    return request.getfixturevalue(request.param)
