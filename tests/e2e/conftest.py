import shutil

import pytest
from playwright.sync_api import sync_playwright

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
    extensions = pytest.importorskip("onnxruntime_extensions")
    shutil.copy(extensions.get_library_path(), server.extensions / "ortextensions.so")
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
