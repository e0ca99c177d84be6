"""onnxruntime-server's TCP protocol: what each frame does. The worker moves the bytes."""

import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any, Self

from django.db import connection

from inference.api.sessions.creating import create_from_json
from inference.api.sessions.descriptions import describe_session, describe_sessions
from inference.catalogue.callers import Caller
from inference.catalogue.catalogue import Catalogue
from inference.catalogue.served_version import ServedVersion
from inference.codecs.exchange import Target
from inference.codecs.frames import ERROR, FRAME_TYPES, FrameType, frame, header
from inference.codecs.json.budget import parse_settings
from inference.codecs.json.document import Document, LargeDocument, open_document
from inference.codecs.json.readers import Reader
from inference.codecs.json.writer import dumps
from inference.codecs.patterns import Pattern
from inference.codecs.sessions import SessionsExchange
from inference.errors import BadRequest, RateLimited, ServerError
from inference.lifecycle.startup import current_worker
from inference.monitoring import access_log
from inference.operations.ingest.staging import Readable
from inference.operations.sessions.ending import end_session
from inference.schema.option_kinds import refusal
from inference.serving.call import Address, Answer, Call, Failure, Group
from inference.serving.failures import as_server_error
from inference.system import memory
from models_app.models import Scope

ENVELOPE = ("api_key", "model", "version")
INFER = Scope.INFER.value
EXECUTE = FrameType.EXECUTE.value


def error_frame(error: ServerError) -> bytes:
    """A frame has no headers, so its JSON says how long a key at its limit must wait."""
    wait = {"retry_after": error.retry_after} if isinstance(error, RateLimited) else {}
    return frame(ERROR, dumps({**error.as_json(), **wait}))


def _read_envelope(reader: Reader, value: Any) -> list[str | None]:
    members = reader.members(value, "the JSON", ENVELOPE)
    texts = []
    for name in ENVELOPE:
        text = members.get(name)
        if text is not None and type(text) is not str:
            raise refusal(name, "a string", text)
        texts.append(text)
    return texts


class Frame:
    """One frame from a client. One of the type `execute` is a GroupRequest."""

    # What has been learnt of it so far, for the access log.
    _caller: Caller | None = None
    _model: str | None = None
    _version: str | None = None
    _served: ServedVersion | None = None
    _opened: Answer[SessionsExchange] | Call | Failure | None = None
    status = 200  # of its reply, as HTTP would give it
    _refusal: ServerError | None = None
    _document: Document | LargeDocument | None = None

    def __init__(self, kind: int, json: bytes, is_gone: Callable[[], bool] = lambda: False) -> None:
        self._kind = kind
        self._json = json or b"{}"
        self._size = len(self._json)
        self._id = access_log.request_id()
        self.is_gone = is_gone

    def is_inline(self) -> bool:
        """Learns who is calling, and answers if that waits for nothing. The JSON must be short."""
        worker = current_worker()
        if self._kind != EXECUTE:
            with suppress(ServerError):  # `reply` will meet this again.
                self._identify(worker.follower.current())
            return False
        opened = self._opened = worker.plane.open(self, self._id)
        if type(opened) is Call and opened.is_inline:
            self._opened = worker.plane.attempt(opened, self)
        return type(self._opened) is not Call

    def caller_name(self) -> str:
        return self._caller.name if self._caller else memory.STRANGER

    def refusing(self, error: ServerError) -> Self:
        """Makes the frame's reply this error, which waits for nothing."""
        if self._kind == EXECUTE:
            current_worker().plane.refuse(error, self._caller, self._id)
        self._refusal = error
        return self

    def reply(self, address: str, posted: Readable | None = None) -> tuple[bytes, bytes]:
        """Returns the reply's header and its JSON, which may be too large to copy."""
        started = time.perf_counter()
        result = self._refusal or (
            self._execute() if self._kind == EXECUTE else self._manage(posted)
        )
        if isinstance(result, bytes):
            reply = header(self._kind, len(result)), result
        else:
            reply, self.status = (error_frame(result), b""), result.status
        if access_log.IS_ON:
            self._log(address, self.status, sum(map(len, reply)), time.perf_counter() - started)
        return reply

    def reply_to_group(
        self, jsons: Sequence[bytes], addresses: Sequence[str], form: Hashable
    ) -> list[bytes] | None:
        """Answers inline this frame and those that differ only in their values, or else none."""
        started = time.perf_counter()
        replies = current_worker().plane.attempt_group(Group(self, jsons, form), self._write)
        if replies and access_log.IS_ON:
            for address, reply in zip(addresses, replies, strict=True):
                self._log(address, self.status, len(reply), time.perf_counter() - started)
                self._id = access_log.request_id()
        return replies

    def _write(self, answer: Answer[SessionsExchange]) -> bytes:
        self._served = answer.version
        return frame(EXECUTE, answer.body)

    def address(self, catalogue: Catalogue) -> Address:
        caller = self._identify(catalogue)
        return caller, *self._names(caller, INFER), self._size

    def receive(self) -> int:
        return self._size

    def decode(self, target: Target) -> SessionsExchange:
        document, self._document, self._json = self._document, None, b""  # It is freed with this.
        assert document
        return SessionsExchange(target.signature, document, target.table)

    def pattern(self, exchange: SessionsExchange, body: bytes, target: Target) -> Pattern:
        return exchange.pattern(body, target.signature, is_frame=True)

    def _identify(self, catalogue: Catalogue) -> Caller:
        self._document = self._document or open_document(self._json)
        secret, self._model, self._version = self._document.peek(_read_envelope)
        self._caller = catalogue.identify(secret)
        return self._caller

    def _names(self, caller: Caller, scope: str) -> tuple[str, str]:
        if self._model is None or self._version is None:
            caller.require(scope)  # A stranger is told that it needs a key, and no more.
            raise BadRequest("the JSON needs `model` and `version`, both strings")
        return self._model, self._version

    def _execute(self) -> bytes | ServerError:
        plane = current_worker().plane
        outcome, self._opened = self._opened or plane.open(self, self._id), None
        if isinstance(outcome, Call):
            outcome = plane.answer(outcome, self)
        self._served = outcome.version
        return outcome.error if isinstance(outcome, Failure) else outcome.body

    def _manage(self, posted: Readable | None) -> bytes | ServerError:
        try:
            return dumps(self._perform(posted))
        except Exception as error:
            return as_server_error(error)
        finally:
            connection.close()

    def _perform(self, posted: Readable | None) -> object:
        if self._kind not in FRAME_TYPES:
            known = ", ".join(f"{each.value} ({each.name.lower()})" for each in FrameType)
            raise BadRequest(f"unknown type {self._kind}; expected {known}")
        catalogue = current_worker().follower.current()
        caller = self._identify(catalogue)
        memory.hold(self._size)
        if self._kind == FrameType.LIST:
            caller.require(Scope.READ)
            return describe_sessions(catalogue.visible_to(caller))
        scope = Scope.READ if self._kind == FrameType.GET else Scope.MANAGE
        model, version = self._names(caller, scope)
        caller.require(scope, model)
        if self._kind == FrameType.GET:
            self._served = catalogue.resolve(model, version, caller)
            return describe_session(self._served)
        if self._kind == FrameType.CREATE:
            return create_from_json(caller, parse_settings(self._json), posted)
        end_session(caller, model, version)
        return True

    def _log(self, address: str, status: int, size: int, seconds: float) -> None:
        name = FRAME_TYPES[self._kind].name.lower() if self._kind in FRAME_TYPES else self._kind
        access_log.log_access(
            address,
            "TCP",
            f"{name} {self._model or ''}/{self._version or ''}"[:500],
            status,
            size,
            seconds,
            caller=self.caller_name(),
            request=self._id,
            version=self._served.label if self._served else "-",
        )
