"""The transaction in which every change is made."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from django.db import Error as DatabaseError
from django.db import transaction

from inference.catalogue import snapshot
from inference.catalogue.callers import Caller
from inference.errors import Unavailable
from inference.operations.pipelines.guard import check_pipelines
from inference.operations.preconditions import current_submission, enforced
from models_app.models import Change, Revision, random_id

logger = logging.getLogger(__name__)

RACE = "was changed by someone else meanwhile; try again"

_is_postponed = ContextVar("is_postponed", default=False)


@contextmanager
def changing() -> Iterator[None]:
    """No other change runs during the block, and this host serves its result once it has ended.

    It is undone, with a Conflict, if it has broken a pipeline. It does not begin if the caller's
    precondition fails.
    """
    with transaction.atomic(durable=True):
        take_lock()
        snapshot.wake_other_hosts()
        with enforced():
            yield
        check_pipelines()
    _publish(snapshot.publish)


@contextmanager
def rehearsing() -> Iterator[None]:
    """Undoes the block's changes to the records, which only show what a change would lead to."""
    with transaction.atomic():
        take_lock()
        yield
        transaction.set_rollback(True)


def take_lock() -> None:
    """Keeps every other change waiting until the open transaction ends."""
    Revision.objects.update(token=random_id())


def ensure_in_effect() -> None:
    """Is for a change that has been made already, perhaps on another host a moment ago."""
    _publish(snapshot.publish_if_behind)


@contextmanager
def published_together() -> Iterator[None]:
    """This host serves the block's changes once it has ended, even if it ends in an error.

    Each snapshot lists every session, so one for each of many changes would take quadratic time.
    """
    token = _is_postponed.set(True)
    try:
        yield
    except Exception:
        with suppress(DatabaseError, OSError):  # The first error is the one to report.
            snapshot.publish_if_behind()
        raise
    finally:
        _is_postponed.reset(token)
    ensure_in_effect()


def _publish(publish: Callable[[], None]) -> None:
    if _is_postponed.get():
        return
    try:
        publish()
    except (DatabaseError, OSError) as error:
        logger.error("A change could not be published: %s", error)
        raise Unavailable(
            "the change is saved, but is not in effect yet: this host could not read it back. It "
            "will take effect as soon as that works"
        ) from None


def record(
    actor: Caller, action: str, target: object, before: Any = None, after: Any = None
) -> None:
    Change.objects.create(
        actor=actor.name,
        action=action,
        target=str(target),
        before=before,
        after=after,
        submission=current_submission(),
    )
    transaction.on_commit(lambda: logger.info("%r: %s %r", actor.name, action, str(target)))
