import shutil
import ssl
from contextlib import ExitStack
from itertools import count

import pytest
import trustme
from hypothesis import HealthCheck, settings
from playwright.sync_api import sync_playwright

from benchmarks.servers import ortsite
from tests.support import needs
from tests.support.clients import Api, Tcp, command
from tests.support.pages import logged_in
from tests.support.postgres import find_binaries, running_postgres

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=300,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_report_header():
    return f"database: {'Postgres' if find_binaries() else 'SQLite, as Postgres is not installed'}"


@pytest.fixture(scope="session")
def new_database():
    """Gives the variables for an empty database: Postgres where it is installed, else SQLite."""
    if not find_binaries():
        assert not needs.is_required("programs"), "Postgres is not installed"
        yield dict
        return
    with running_postgres() as postgres:
        yield lambda: {"DATABASE_URL": postgres.new_database()}


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """The flags that turn HTTPS on, and a context that trusts it."""
    authority, path = trustme.CA(), tmp_path_factory.mktemp("tls") / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(path)
    context = ssl.create_default_context()
    authority.configure_trust(context)
    return ("--https-port", "0", "--https-cert", str(path), "--https-key", str(path)), context


@pytest.fixture(scope="session")
def server(tmp_path_factory, new_database, certificate):
    """Two workers and all three protocols, shared by the tests that need no flags of their own."""
    folder, database = tmp_path_factory.mktemp("server"), new_database()
    for name in ("models", "extensions"):
        (folder / name).mkdir()
    flags = (
        "--processes",
        "2",
        "--tcp-port",
        "0",
        "--extension-dir",
        "extensions",
        *certificate[0],
    )
    with ortsite(
        folder / "data", *flags, "--request-payload-limit", "32MiB", environment=database
    ) as running:
        running.data, running.models, running.extensions = (
            folder / name for name in ("data", "models", "extensions")
        )
        running.command = lambda *words, **more: command(
            *words, "--data-dir", running.data, environment=database, **more
        )
        running.database = database
        yield running
        assert "Traceback" not in running.log.read_text()


@pytest.fixture(scope="session")
def api(server):
    with Api(server.url, server.key) as client:
        yield client


@pytest.fixture
def tcp(server):
    with Tcp(server.port("tcp"), server.key) as client:
        yield client


@pytest.fixture
def start(tmp_path, new_database):
    """Starts a server of the test's own. Its model folder is `tmp_path / "models"`."""
    numbers = count()
    with ExitStack() as stack:

        def start(*flags, environment=None):
            data = tmp_path / f"data{next(numbers)}"
            running = stack.enter_context(
                ortsite(
                    data,
                    "--processes",
                    "2",
                    *flags,
                    environment=new_database() | (environment or {}),
                )
            )
            running.data, running.api = data, stack.enter_context(Api(running.url, running.key))
            return running

        yield start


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
