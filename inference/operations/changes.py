"""The transaction in which every change is made."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import Error as DatabaseError
from django.db import transaction

from inference.catalogue import snapshot
from inference.catalogue.callers import Caller
from inference.errors import Unavailable
from models_app.models import Change, Revision, random_id

logger = logging.getLogger(__name__)

RACE = "was changed by someone else meanwhile; try again"


@contextmanager
def changing() -> Iterator[None]:
    """No other change runs during the block, and this host serves its result once it has ended."""
    with transaction.atomic(durable=True):
        Revision.objects.update(token=random_id())
        snapshot.wake_other_hosts()
        yield
    try:
        snapshot.publish()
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
        actor=actor.name, action=action, target=str(target), before=before, after=after
    )
    transaction.on_commit(lambda: logger.info("%r: %s %r", actor.name, action, str(target)))
