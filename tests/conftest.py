"""`site`, `api` and `tcp` are in this process. `server` and `start` give real servers.

In tests/e2e, `api` and `tcp` are clients of `server` instead.
"""

import os
import ssl
from contextlib import ExitStack
from functools import cache
from itertools import count

import pytest
import trustme
from django.db import connection
from hypothesis import HealthCheck, settings

from benchmarks.servers import ortsite
from tests.support import in_process, needs, real
from tests.support.clients import Api, InProcessTcp, command
from tests.support.grpc_clients import Grpc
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

# Test modules and the other conftest files may import Django's models, so this cannot wait.
in_process.set_up_django()


def pytest_report_header():
    of_servers = "postgresql" if find_binaries() else "sqlite, as Postgres is not installed"
    return f"database in this process: {connection.vendor}; of real servers: {of_servers}"


def pytest_itemcollected(item):
    if "new_database" in item.fixturenames:  # Only real servers and commands ask for one.
        item.add_marker("slow")
    if "real_model" in item.fixturenames:
        item.add_marker("real")


@pytest.fixture(scope="session")
def database():
    """Creates the tables in this process's database. Rows stay from one test to the next."""
    from ortsite.commands.database import migrate

    migrate()


@pytest.fixture(scope="session")
def site(database):
    """One worker in this process, with the user `admin` and a key that may manage."""
    return in_process.start_site()


@pytest.fixture(scope="session")
def api(site):
    with Api(site.url, site.key) as client:
        yield client


@pytest.fixture(scope="session")
def real_model(site):
    """Gives a function that serves one of the real models in `site`, and returns its name."""
    return cache(real.serve_here)


@pytest.fixture
def tcp(site):
    return InProcessTcp(site.key)


@pytest.fixture(autouse=True)
def no_traceback_in_the_log(request):
    """A fault in a background thread, or after the reply, shows only in the site's log."""
    if "site" not in request.fixturenames:
        yield
        return
    with request.getfixturevalue("site").log.open() as log:
        log.seek(0, os.SEEK_END)
        yield
        assert "Traceback" not in log.read()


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
    """Two workers and every protocol, shared by the tests that need no flags of their own."""
    folder, database = tmp_path_factory.mktemp("server"), new_database()
    for name in ("models", "extensions"):
        (folder / name).mkdir()
    flags = (
        "--processes",
        "2",
        "--tcp-port",
        "0",
        *("--grpc-port", "0", "--grpc-tls", "false"),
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
def grpc(server):
    """A gRPC client of `server`."""
    with Grpc(server.port("grpc"), server.key) as client:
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
