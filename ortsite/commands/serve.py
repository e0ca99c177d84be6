"""ortsite serve"""

import logging
import os
import re
import secrets
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from django.conf import settings
from django.contrib.auth.models import User
from django.db import connection

from inference.api.samples import curl, curl_command, task_calls
from inference.catalogue import data_folder, snapshot
from inference.catalogue.callers import OPERATOR
from inference.catalogue.catalogue import Catalogue
from inference.catalogue.loading import limits, load_checker
from inference.catalogue.served_version import specs_of
from inference.errors import BadRequest, Conflict, blaming
from inference.operations.changes import published_together, record
from inference.operations.keys import create_key
from inference.operations.lookups import find_version
from inference.operations.repository.following import load_folder
from inference.operations.sessions.creating import create_session
from inference.operations.sessions.upgrade import recheck_versions
from inference.schema.triton.fields import Unservable
from inference.system.child import fork_server
from inference.system.fork_server import PACKAGE_PARENT
from inference.wording import quote
from models_app import bucket, store
from models_app.models import Scope
from ortsite.commands import listeners, prepare_model
from ortsite.commands.add import add_source
from ortsite.commands.database import alone, migrate
from ortsite.flags import FLAGS

logger = logging.getLogger(__name__)

ADMIN = "admin"
FILE_VERSION = "1"
MOST_LISTED = 10


def run(arguments: Namespace) -> None:
    entries = prepare_model.parse(FLAGS["prepare_model"].value())
    if settings.REPOSITORY_POLL_SECONDS:
        entries = _with_everything(entries)
    sockets = listeners.bind()
    if (entries or arguments.files or arguments.example) and not store.has_any():
        fork_server.start()  # There will be checks, and it can get ready during the migrations.
    migrate()
    if settings.STORE:
        _join_store()
    with published_together():
        recheck_versions()
        named = _serve_files(arguments.files)
        if arguments.example:
            named.append(serve_example())
        _prepare(entries)
    load_checker().sweep(specs_of(Catalogue(snapshot.read()).sessions), spare_recent=False)
    listeners.listen(sockets)
    os.set_inheritable(data_folder.mark_running(), True)
    urls = {protocol: listeners.url(protocol, sock) for protocol, sock in sockets.items()}
    settings.RUN_FOLDER.url.write_text(urls.get("http") or urls["https"])  # for health checks
    print("\n".join(_banner(urls, named)), flush=True)
    connection.close()
    fork_server.stop()

    # A fresh process: this one has loaded ONNX Runtime, whose threads would not survive the forks.
    os.environ[FLAGS["processes"].variable] = str(limits().processes)
    # From a checkout, as with manage.py, it must be this code and not an installed copy.
    start = f"import sys; root = {str(PACKAGE_PARENT)!r}; "
    start += "root in sys.path or sys.path.insert(0, root); "
    start += "import ortsite.server; ortsite.server.main()"
    descriptors = [f"{protocol}={sock.fileno()}" for protocol, sock in sockets.items()]
    os.execv(sys.executable, [sys.executable, "-P", "-c", start, *descriptors])


def _with_everything(entries: list[prepare_model.Entry]) -> list[prepare_model.Entry]:
    if any(entry.model == prepare_model.EVERYTHING for entry in entries):
        return entries
    return [*prepare_model.parse(prepare_model.EVERYTHING), *entries]


def _join_store() -> None:
    if connection.vendor == "postgresql" and not os.environ.get("ONNX_SERVER_SECRET_KEY"):
        raise BadRequest(
            "with --store, give every host the same ONNX_SERVER_SECRET_KEY, or a login would work "
            "on only one. `openssl rand -hex 32` makes one"
        )
    try:
        has_our_files = store.share_missing()
    except bucket.BucketError as error:
        if not store.has_any():
            raise
        logger.warning("This host starts with the models that it has, as %s", error)
        return
    if not has_our_files:
        raise BadRequest(
            f"{settings.STORE} has none of this database's models; check --store. If they are "
            "lost, `ortsite add` one of them again"
        )


def _prepare(entries: list[prepare_model.Entry]) -> None:
    for entry in entries:
        if entry.model == prepare_model.EVERYTHING:
            load_folder()
            continue
        try:
            with blaming(f"{entry.model}:{entry.version}"):
                create_session(OPERATOR, entry.model, entry.version, entry.option, exist_ok=True)
        except Unservable as error:
            # An earlier release may have accepted this config, and the same flags must still start.
            known = find_version(entry.model, entry.version)
            if not (known and known.serving and "config" not in known.triton_config):
                raise
            logger.warning("%s. It is served as it was", error)


def _serve_files(files: list[Path]) -> list[str]:
    stems = (file.absolute().name.removesuffix(".gz") for file in files)
    names = [re.sub(r"[^\w.-]+", "_", Path(stem).stem, flags=re.ASCII) for stem in stems]
    for name, file in zip(names, files, strict=True):
        if not name.strip("_"):
            raise BadRequest(f"{file} needs a name in ASCII; use `ortsite add NAME 1 FILE`")
        if names.count(name) > 1:
            raise BadRequest(f"two files would be served as {quote(name)}; use `ortsite add`")
    for name, file in zip(names, files, strict=True):
        with blaming(str(file)):
            add_source(name, FILE_VERSION, file, overwrite=True)
    return names


def serve_example() -> str:
    """Returns its name. `make run` always asks for it, so it never replaces a user's own model."""
    from ortsite.commands.example import write_example  # Importing onnx takes a while.

    with tempfile.TemporaryDirectory() as folder:
        file = write_example(Path(folder))
        try:
            add_source(file.stem, FILE_VERSION, file, overwrite=False)
        except Conflict:
            logger.warning("--example is passed over, as %s/1 means other content", file.stem)
    return file.stem


def _first_run() -> tuple[str, str] | None:
    """Creates the first user and key. It comes last, so that a failed start cannot lose them."""
    with alone():
        if User.objects.exists():
            return None
        supplied = os.environ.get("ONNX_SERVER_ADMIN_PASSWORD")
        password = supplied or secrets.token_hex(10)
        _, key = create_key(OPERATOR, "first", Scope.MANAGE)
        User.objects.create_superuser(ADMIN, password=password)
        record(OPERATOR, "add user", ADMIN)
    return "(from ONNX_SERVER_ADMIN_PASSWORD)" if supplied else password, key


def _banner(urls: dict[str, str], named: list[str]) -> Iterator[str]:
    base = urls.get("http") or urls["https"]
    credentials = _first_run()
    sessions = Catalogue(snapshot.read()).sessions
    yield f"\nortsite is listening on {', '.join(urls.values())}\n"
    yield f"  Admin:     {base}/admin/"
    if credentials:
        yield f"  User:      {ADMIN}"
        yield f"  Password:  {credentials[0]}"
        yield f"  API key:   {credentials[1]}"
        yield "             Keep these: they are shown only this once."
    else:
        yield "             Lost a login? `ortsite changepassword admin`, `ortsite key NAME`"
    yield f"  API docs:  {base}/{settings.SWAGGER_URL_PATH}/"
    yield f"  Data:      {settings.DATA_DIR}"
    for served in sessions[:MOST_LISTED]:
        device = served.placement()
        yield f"  Serving:   {served.model}/{served.label} on {device}"
    if len(sessions) > MOST_LISTED:
        yield f"             and {len(sessions) - MOST_LISTED} more"
    key = credentials[1] if credentials else None if settings.ANONYMOUS != "none" else "$KEY"
    callable_by_url = [served for served in sessions if "/" not in served.label]
    if shown := [served for served in callable_by_url if served.model in named] or callable_by_url:
        url = f"{base}/api/sessions/{shown[0].model}/{shown[0].label}"
        calls = task_calls(base, shown[0], key).values()
        yield f"\n  {next(iter(calls), None) or curl_command(url, shown[0].target, key)}\n"
    else:
        yield f"\n  {curl(f'{base}/api/sessions', key)}\n"
