"""onnxruntime-server's TCP protocol: what each frame does. The worker moves the bytes."""

import time
from typing import Any

from django.db import connection

from inference.api.sessions.creating import create_from_json
from inference.api.sessions.descriptions import describe_session, describe_sessions
from inference.catalogue.callers import Caller
from inference.catalogue.catalogue import Catalogue
from inference.catalogue.served_version import ServedVersion
from inference.codecs.exchange import Target
from inference.codecs.frames import ERROR, FRAME_TYPES, FrameType, frame
from inference.codecs.json.document import Document, Reader
from inference.codecs.json.plain import parse_strict_object
from inference.codecs.json.writer import dumps
from inference.codecs.sessions import SessionsExchange
from inference.errors import BadRequest, RateLimited, ServerError
from inference.lifecycle.startup import current_worker
from inference.monitoring import access_log
from inference.operations.ingest.staging import Readable
from inference.operations.sessions import end_session
from inference.schema.option_kinds import refusal
from inference.serving.call import Address, Call, Failure
from inference.serving.failures import as_server_error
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
    """One frame from a client. One of the type `execute` is an InferenceRequest."""

    # What has been learnt of it so far, for the access log.
    _caller: Caller | None = None
    _model: str | None = None
    _version: str | None = None
    _served: ServedVersion | None = None
    _opened: Call | Failure | None = None

    def __init__(self, kind: int, json: bytes) -> None:
        self._kind = kind
        self._json = json or b"{}"
        self._id = access_log.request_id()

    def is_inline(self) -> bool:
        if self._kind != EXECUTE:
            return False
        self._opened = current_worker().plane.open(self, self._id)
        return self._opened.is_inline

    def reply(self, address: str, posted: Readable | None = None) -> bytes:
        started = time.perf_counter()
        result = self._execute() if self._kind == EXECUTE else self._manage(posted)
        if isinstance(result, bytes):
            reply, status = frame(self._kind, result), 200
        else:
            reply, status = error_frame(result), result.status
        if access_log.IS_ON:
            self._log(address, status, len(reply), time.perf_counter() - started)
        return reply

    def address(self, catalogue: Catalogue) -> Address:
        caller = self._identify(catalogue)
        return caller, *self._names(caller, INFER), len(self._json)

    def receive(self) -> int:
        return len(self._json)

    def decode(self, target: Target) -> SessionsExchange:
        return SessionsExchange(target.signature, self._document)

    def is_gone(self) -> bool:
        return False

    def _identify(self, catalogue: Catalogue) -> Caller:
        self._document = Document(self._json)
        secret, self._model, self._version = self._document.read(_read_envelope)
        self._caller = catalogue.identify(secret)
        return self._caller

    def _names(self, caller: Caller, scope: str) -> tuple[str, str]:
        if self._model is None or self._version is None:
            caller.require(scope)  # A stranger is told that it needs a key, and no more.
            raise BadRequest("the JSON needs `model` and `version`, both strings")
        return self._model, self._version

    def _execute(self) -> bytes | ServerError:
        plane = current_worker().plane
        outcome = plane.answer(self._opened or plane.open(self, self._id), self)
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
            return create_from_json(caller, parse_strict_object(self._json), posted)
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
            caller=self._caller.name if self._caller else "-",
            request=self._id,
            version=self._served.label if self._served else "-",
        )
