"""Stops serving a version."""

import time

from inference.catalogue.callers import Caller
from inference.catalogue.loading import load_checker
from inference.errors import NotFound
from inference.operations import names
from inference.operations.changes import changing, record
from inference.operations.lookups import get_version
from inference.operations.sessions.choices import session_settings
from inference.wording import quote
from models_app import store
from models_app.models import (
    SESSION_ORIGINS,
    Scope,
    Session,
    Version,
)


def end_session(actor: Caller, name: str, label: str, force: bool = False) -> None:
    """The version stays stored. `force` ends a session that only a rollback needs."""
    actor.require(Scope.MANAGE, name)
    with changing():
        version = get_version(name, label)
        if version.serving is None:
            raise NotFound(f"there is no session of {quote(name)} at version {quote(label)}")
        if version.origin not in SESSION_ORIGINS or label != version.label:
            names.check_unneeded(version, force)
        remove_session(actor, version.session)


def remove_session(actor: Caller, session: Session) -> None:
    record(actor, "end session", session, session_settings(session))
    ending = {"counter_id": session.counter_id, "ended_at": time.time()}
    Version.objects.filter(session=session).update(
        last_session={**session_settings(session), **ending}
    )
    session.delete()


def free_content(digest: str) -> None:
    if store.release(digest):
        load_checker().forget(digest)
