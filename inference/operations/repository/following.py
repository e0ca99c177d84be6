"""Serves the whole model folder at the start, and then follows it if polling is on."""

import logging
import threading
import time
from collections.abc import Collection
from contextlib import closing
from dataclasses import replace
from typing import Any

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection

from inference.catalogue import folder_notes
from inference.catalogue.callers import OPERATOR
from inference.catalogue.folder_notes import Note
from inference.errors import NotFound, ServerError
from inference.lifecycle import host_leader
from inference.operations.ingest import model_folder
from inference.operations.repository.groups import in_groups
from inference.operations.repository.loading import describe, follow_models
from inference.operations.repository.stopping import stop_unneeded
from inference.schema.triton.fields import Unservable
from inference.schema.triton.messages import ModelConfig
from models_app.models import Origin, Version

logger = logging.getLogger(__name__)

RETRY_SECONDS = 60
MOST_ROUNDS_BETWEEN_RETRIES = 64
CANNOT_LOAD = "The model folder's %r cannot be loaded: %s"


def load_folder() -> None:
    """Serves all that the model folder has, and logs what cannot be served.

    Without polling, a broken model also raises its error, since nothing would try it again.
    """
    is_polled, names = bool(settings.REPOSITORY_POLL_SECONDS), model_folder.models()
    if not (names or (is_polled and settings.MODEL_DIR.is_dir())):
        raise NotFound(f"--model-dir ({settings.MODEL_DIR}) has no model folders")
    for name in model_folder.misnamed():
        logger.warning(CANNOT_LOAD, name, model_folder.WHY_MISNAMED)
    removed = folder_notes.names().difference(names) if is_polled else ()
    failures = synchronise(names, removed, is_polled)
    for name, error in failures.items():
        if not (is_polled or isinstance(error, Unservable)):
            error.about(name)
            raise error


def synchronise(
    changed: Collection[str], removed: Collection[str] = (), is_polled: bool = False
) -> dict[str, ServerError]:
    """Serves some models as the folder has them now, and stops others. Returns what has failed."""
    for name in removed:
        versions = Version.objects.filter(model__name=name, origin=Origin.FOLDER)
        folder_notes.write(name, Note("", leaving=list(versions.values_list("label", flat=True))))
    while removed and _stop_what_is_leaving():  # An ensemble that stops may free its steps.
        pass
    failures: dict[str, ServerError] = {}
    for names in in_groups({name: _config_or_empty(name) for name in changed}):
        before = folder_notes.read(names[-1])
        try:
            follow_models(names, is_polled)
        except ServerError as error:
            failures |= dict.fromkeys(names, error)
            if not (before and before.may_pass and before.failure == str(error) and is_polled):
                logger.warning(CANNOT_LOAD, names[-1], error)
    while _stop_what_is_leaving():
        pass
    return failures


def _config_or_empty(name: str) -> Any:
    try:
        return model_folder.config(name)
    except ServerError, OSError:  # Loading it will say why.
        return ModelConfig()


def _stop_what_is_leaving() -> bool:
    """Says whether any version has stopped."""
    has_stopped = False
    for name in sorted(folder_notes.names()):
        if (note := folder_notes.read(name)) and (note.leaving or not note.fingerprint):
            kept = stop_unneeded(OPERATOR, name, note.leaving)
            has_stopped |= len(kept) < len(note.leaving)
            folder_notes.write(
                name, replace(note, leaving=kept) if kept or note.fingerprint else None
            )
    return has_stopped


class Poller:
    """Acts on a model once two polls in a row have found the same files. One thread uses it."""

    def __init__(self) -> None:
        self._seen: dict[str, str] = {}  # by model, its fingerprint at the last poll
        self._next_retry = time.monotonic() + RETRY_SECONDS
        self._rounds_unchanged = 0

    def poll(self) -> None:
        # A folder that cannot be listed, such as a volume that is away, has not lost its models.
        next(settings.MODEL_DIR.iterdir(), None)
        noted = {name: note for name in folder_notes.names() if (note := folder_notes.read(name))}
        now = dict.fromkeys(noted, "")
        now |= {name: model_folder.fingerprint(name) for name in model_folder.models()}
        settled = [name for name in now if self._seen.get(name) == now[name]]
        self._seen = now
        due = {
            name for name in settled if name not in noted or noted[name].fingerprint != now[name]
        }
        if due or time.monotonic() >= self._next_retry:
            self._next_retry = time.monotonic() + RETRY_SECONDS
            rounds = self._rounds_unchanged = 0 if due else self._rounds_unchanged + 1
            # Each attempt copies the model's files, so they become rarer while nothing changes.
            if rounds.bit_count() <= 1 or not rounds % MOST_ROUNDS_BETWEEN_RETRIES:
                due.update(name for name in settled if name in noted and noted[name].may_pass)
            removed = {name for name in due if not now[name]}
            synchronise(due - removed, removed, is_polled=True)


class PollingChore:
    """Polls on a thread of its own, as the host's leader must not wait for a model to load."""

    def __init__(self) -> None:
        self._poller, self._thread, self._problem = Poller(), threading.Thread(), ""

    def __call__(self) -> None:
        if not self._thread.is_alive():
            self._thread = threading.Thread(target=self._poll, name="poller", daemon=True)
            self._thread.start()

    def _poll(self) -> None:
        problem = ""
        try:
            with closing(connection):
                self._poller.poll()
        except (ServerError, DatabaseError, OSError) as error:
            if (problem := describe(error)) != self._problem:
                logger.warning("The model folder cannot be followed just now: %s", problem)
        self._problem = problem


def install() -> None:
    if settings.REPOSITORY_POLL_SECONDS:
        host_leader.OTHER_CHORES[PollingChore()] = settings.REPOSITORY_POLL_SECONDS
