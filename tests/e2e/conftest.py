import shutil

import pytest
from playwright.sync_api import sync_playwright

from benchmarks.servers import ROOT
from tests.support import needs
from tests.support.clients import Api, Tcp
from tests.support.pages import logged_in


@pytest.fixture(scope="session")
def api(server):
    with Api(server.url, server.key) as client:
        yield client


@pytest.fixture
def tcp(server):
    with Tcp(server.port("tcp"), server.key) as client:
        yield client


@pytest.fixture(scope="session")
def custom_ops(server):
    library = next((ROOT / ".venv" / "extensions").glob("onnxruntime_extensions/*.so"), None)
    if not library:
        needs.lacking("programs", "`make test` installs onnxruntime-extensions")
    shutil.copy(library, server.extensions / "ortextensions.so")
    return "ortextensions.so"


@pytest.fixture(scope="module")
def browser():
    path = needs.program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser, server):
    with logged_in(browser, server.url, "admin", server.password) as page:
        yield page
