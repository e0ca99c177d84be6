"""The whole application inside the test process, with no socket and no child process.

Django has one set of settings in a process, so every test shares one site. Tests therefore give
their models new names, and a test that needs flags of its own starts a real server.
"""

import atexit
import faulthandler
import io
import json
import logging
import os
import pkgutil
import sys
import tempfile
import threading
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from unittest import mock
from urllib.parse import unquote

import django
import httpx
from django.conf import settings

from benchmarks.servers import clean_environment
from inference.errors import LoadFailed, ServerError
from inference.system.child import call_in_child
from tests.support.postgres import find_binaries, running_postgres

HOST = "ortsite.invalid"  # No name server knows it, so a client that lacks the transport fails.
URL = f"http://{HOST}"
ADMIN_PASSWORD = "the admin's password"
USERS_OF_CHILDREN = (
    "inference.engine.load_check.checker",
    "inference.operations.checks.evaluating",
    "inference.operations.ingest.sources",
    "inference.tasks.files",
)

# A forked child drops its exit functions. With no other reference, that would stop Postgres.
_until_exit = ExitStack()
_skips_children = ContextVar("skips_children", default=False)


def set_up_django():
    """Gives Django a temporary data folder, and leaves the environment as it was."""
    stack = _until_exit
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
    # The last to register runs first, and tempfile's own clean-up would remove Postgres's folder.
    atexit.register(stack.close)
    for name in ("models", "extensions"):
        (folder / name).mkdir()
    variables = {
        "DJANGO_SETTINGS_MODULE": "ortsite.settings",
        "ONNX_SERVER_DATA_DIR": str(folder / "data"),
        "ONNX_SERVER_MODEL_DIR": str(folder / "models"),
        "ONNX_SERVER_EXTENSION_DIR": str(folder / "extensions"),
        "ONNX_SERVER_LOG_FILE": str(folder / "log"),
        "ONNX_SERVER_ALLOWED_HOSTS": HOST,
        "ONNX_SERVER_PROCESSES": "1",
        "ONNX_SERVER_REQUEST_PAYLOAD_LIMIT": "32MiB",
    }
    if os.environ.get("ORTSITE_TEST_DATABASE") == "postgres" and find_binaries():
        variables["DATABASE_URL"] = stack.enter_context(running_postgres()).new_database()
    with mock.patch.dict(os.environ, clean_environment(variables), clear=True):
        django.setup()
    logging.getLogger("httpx").setLevel(logging.WARNING)  # It would log every request of a test.
    # The real hasher is slow on purpose.
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


@dataclass(frozen=True)
class Site:
    """What the `server` fixture says of a real server, for the one in this process."""

    key: str
    data: Path
    models: Path
    extensions: Path
    log: Path
    url: str = URL
    password: str = ADMIN_PASSWORD

    def new_key(self, scope, *models):
        """Returns the secret of a key, which is limited to the models if any are named."""
        return _create_key(scope, models)


# The functions from here on import what can be imported only after Django has been set up.


def _create_key(scope, models=()):
    from inference.catalogue.callers import OPERATOR
    from inference.operations.keys import create_key

    return create_key(OPERATOR, scope, scope, models)[1]


def start_site():
    """Does what `ortsite serve` does on its first run, short of listening."""
    from django.contrib.auth.models import User

    from inference.lifecycle.startup import current_worker

    User.objects.create_superuser("admin", password=ADMIN_PASSWORD)
    key = _create_key("manage")
    with mock.patch.dict(os.environ):  # The import sets a variable.
        pkgutil.resolve_name("ortsite.wsgi")
    for module in USERS_OF_CHILDREN:
        pkgutil.resolve_name(module).call_in_child = _call_here_or_in_child
    # A worker sends the report of a crash to its run folder, where pytest would not show it.
    with mock.patch.object(faulthandler, "enable"):
        current_worker()
    log = settings.DATA_DIR.with_name("log")
    log.touch()
    return Site(key, settings.DATA_DIR, settings.MODEL_DIR, settings.EXTENSION_DIR, log)


def answer_frame(kind, text, post):
    """Returns the reply to one frame of the TCP protocol, with its header."""
    from inference.api.sessions.tcp import Frame

    with without_children():
        return b"".join(Frame(kind, text).reply("127.0.0.1", io.BytesIO(post) if post else None))


@contextmanager
def without_children():
    """In this block, this thread does load checks and evaluations itself, with no limits.

    That saves starting a process. A model that crashes or never ends needs a real server.
    """
    token = _skips_children.set(True)
    try:
        yield
    finally:
        _skips_children.reset(token)


def _call_here_or_in_child(function, arguments, seconds, memory=None):
    if not _skips_children.get():
        return call_in_child(function, arguments, seconds, memory)
    answer = Future()

    def call():
        try:
            answer.set_result(_last_answer(function, json.loads(json.dumps(arguments))))
        except BaseException as error:
            answer.set_exception(error)

    # The load check leaves a timer behind. Only a daemon thread's timer lets pytest exit at once.
    threading.Thread(target=call, daemon=True).start()
    return answer.result()


def _last_answer(function, arguments):
    """Ends as a child does: only a refusal overrules the answers that came before it."""
    answers = []
    try:
        for answer in pkgutil.resolve_name(function)(**arguments):
            answers.append(json.dumps(answer))
    except ServerError as error:
        raise LoadFailed(str(error)) from None
    except Exception as error:
        if not answers:
            raise LoadFailed(f"loading failed ({error!r})") from error
    return json.loads(answers[-1])


class Transport(httpx.BaseTransport):
    """Hands each request to the WSGI application, on the caller's thread."""

    def handle_request(self, request):
        def application(environ, start_response):
            # httpx decodes the path twice and as UTF-8, which no WSGI server does.
            path = request.url.raw_path.partition(b"?")[0]
            environ["PATH_INFO"] = unquote(path, encoding="latin-1")
            environ["wsgi.input_terminated"] = True
            return sys.modules["ortsite.wsgi"].application(environ, start_response)

        with without_children():
            return httpx.WSGITransport(application).handle_request(request)
