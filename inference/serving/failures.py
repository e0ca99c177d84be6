"""Turns any exception into the error that its caller is told."""

import errno
import logging
import sqlite3

from django.db import InterfaceError, OperationalError

from inference.errors import ServerError, Unavailable

logger = logging.getLogger(__name__)

POSTGRES_DISK_FULL = "53100"  # Importing psycopg for its class would slow every start on SQLite.


def is_disk_full(error: BaseException) -> bool:
    cause = error.__cause__  # Django wraps the database driver's own error.
    return (
        getattr(cause, "sqlstate", None) == POSTGRES_DISK_FULL
        or getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
        or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
    )


def as_server_error(error: Exception) -> ServerError:
    if isinstance(error, ServerError):
        return error
    if is_disk_full(error):
        return Unavailable("the disk is full, so nothing has been changed")
    if isinstance(error, OperationalError | InterfaceError):
        logger.warning("The database does not answer: %s", error)
        return Unavailable("the database does not answer, so this call cannot be done now")
    if isinstance(error, MemoryError):
        return Unavailable("the server has no memory for this request")
    logger.error("A request failed", exc_info=error)
    return ServerError("the server failed; its log has the details")
