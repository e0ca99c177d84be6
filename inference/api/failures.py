"""Turns any exception into the error that its caller is told."""

import logging

from django.db import InterfaceError, OperationalError

from inference.errors import ServerError, Unavailable

logger = logging.getLogger(__name__)


def as_server_error(error: Exception) -> ServerError:
    if isinstance(error, ServerError):
        return error
    if isinstance(error, OperationalError | InterfaceError):
        logger.warning("The database does not answer: %s", error)
        return Unavailable("the database does not answer, so this call cannot be done now")
    if isinstance(error, MemoryError):
        return Unavailable("the server has no memory for this request")
    logger.error("A request failed", exc_info=error)
    return ServerError("the server failed; its log has the details")
