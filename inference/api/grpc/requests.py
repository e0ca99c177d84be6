"""One message of a call, and its reply."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from django.conf import settings

from inference.api.grpc.metadata import Metadata
from inference.codecs.compression import inflate
from inference.codecs.v2.grpc.parsing import SMALL_MESSAGE
from inference.errors import ServerError
from inference.monitoring import access_log
from inference.serving.failures import as_server_error


class Reply(NamedTuple):
    body: bytes = b""
    error: ServerError | None = None  # It ends the call.
    version: str = ""  # that an inference went to
    ignored: Sequence[str] = ()


class Request(ABC):
    """One thread at a time works on it. None of its public methods raises."""

    _subject = ""  # for the access log

    def __init__(
        self,
        metadata: Metadata,
        message: bytes | memoryview,
        is_compressed: bool,
        is_gone: Callable[[], bool],
    ) -> None:
        self._metadata, self._message, self._is_compressed = metadata, message, is_compressed
        self._id, self._started = metadata.id, time.monotonic()
        self._is_light = len(message) <= SMALL_MESSAGE and not is_compressed
        self.is_gone = is_gone

    def answer_inline(self) -> Reply | None:
        """Answers if that waits for nothing."""
        try:
            return self._attempt() if self._is_light else None
        except Exception as error:
            return self.reply_to_error(as_server_error(error))

    def answer(self) -> Reply:
        try:
            return self._perform()
        except Exception as error:
            return self.reply_to_error(as_server_error(error).detach())

    @abstractmethod
    def _attempt(self) -> Reply | None: ...

    @abstractmethod
    def _perform(self) -> Reply: ...

    def refuse(self, error: ServerError) -> Reply:
        """Answers a request that the worker has no room for."""
        return self.reply_to_error(error)

    def reply_to_error(self, error: ServerError, version: str = "") -> Reply:
        return self._logged(Reply(error=error, version=version), error.status)

    def _take_message(self, limit: int = settings.REQUEST_PAYLOAD_LIMIT) -> bytes | memoryview:
        """The bytes are freed as soon as they are decoded, and so do not wait in the queue."""
        message, self._message = self._message, b""
        return inflate(message, self._metadata.encoding, limit) if self._is_compressed else message

    def _logged(self, reply: Reply, status: int = 200) -> Reply:
        if access_log.IS_ON:
            size = len(reply.body)
            self._metadata.log(self._subject, status, size, self._started, self._id, reply.version)
        return reply
