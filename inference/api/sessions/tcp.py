"""onnxruntime-server's TCP protocol: what each frame does. The worker moves the bytes."""

import time
from typing import Any, NamedTuple

from django.db import connection

from inference.api.http.failures import as_server_error
from inference.api.sessions.descriptions import describe_session, describe_sessions
from inference.api.sessions.views import create_from_json
from inference.catalogue.callers import Caller
from inference.catalogue.catalogue import Route
from inference.catalogue.served_version import ServedVersion
from inference.codecs.frames import ERROR, FRAME_TYPES, FrameType, frame
from inference.codecs.json.document import Document, Reader
from inference.codecs.json.plain import parse_strict_object
from inference.codecs.json.writer import dumps
from inference.codecs.sessions import SessionsExchange
from inference.errors import BadRequest, ServerError
from inference.lifecycle.worker_context import current
from inference.monitoring import access_log
from inference.operations.ingest.staging import Readable
from inference.operations.sessions import end_session
from inference.schema.option_kinds import refusal
from models_app.models import Scope

ENVELOPE = ("api_key", "model", "version")
SCOPES = {
    FrameType.EXECUTE: Scope.INFER.value,
    FrameType.GET: Scope.READ.value,
    FrameType.LIST: Scope.READ.value,
}


def error_frame(error: ServerError) -> bytes:
    return frame(ERROR, dumps(error.as_json()))


def _read_envelope(reader: Reader, value: Any) -> list[str | None]:
    members = reader.members(value, "the JSON", ENVELOPE)
    texts = [members.get(name) for name in ENVELOPE]
    for name, text in zip(ENVELOPE, texts):  # noqa: B905
        if text is not None and type(text) is not str:
            raise refusal(name, "a string", text)
    return texts


class Opened(NamedTuple):
    """A frame whose caller may make it."""

    caller: Caller
    document: Document
    route: Route | None  # of an execute or a get


class Call:
    """One frame from a client. What is learnt of it stays here, for the log and the counters."""

    __slots__ = ("_caller", "_json", "_model", "_opened", "_served", "_task", "_version")

    def __init__(self, task: int, json: bytes) -> None:
        self._task = task
        self._json = json or b"{}"
        self._opened: Opened | None = None
        self._served: ServedVersion | None = None
        self._caller, self._model, self._version = "-", "", ""

    def answers_at_once(self) -> bool:
        if self._task != FrameType.EXECUTE:
            return False
        try:
            self._opened = self._open()
            route = self._opened.route
            return route is not None and current().answers_at_once(route, len(self._json))
        except ServerError:
            return False

    def reply(self, address: str, posted: Readable | None = None) -> bytes:
        started, status, own_id = time.perf_counter(), 200, access_log.request_id()
        try:
            reply = frame(self._task, self._perform(posted))
        except Exception as error:
            failure = as_server_error(error)
            reply, status = error_frame(failure), failure.status
            if self._task == FrameType.EXECUTE:
                current().note_failure(self._served, failure, own_id, time.perf_counter() - started)
        if self._task != FrameType.EXECUTE:
            connection.close()
        if access_log.IS_ON:
            name = FRAME_TYPES[self._task].name.lower() if self._task in FRAME_TYPES else self._task
            access_log.log_access(
                address,
                "TCP",
                f"{name} {self._model}/{self._version}"[:500],
                status,
                len(reply),
                time.perf_counter() - started,
                caller=self._caller,
                request=own_id,
                version=self._served.version if self._served else "-",
            )
        return reply

    def _open(self) -> Opened:
        if self._task not in FRAME_TYPES:
            known = ", ".join(f"{task.value} ({task.name.lower()})" for task in FrameType)
            raise BadRequest(f"unknown type {self._task}; expected {known}")
        task, catalogue, document = (
            FRAME_TYPES[self._task],
            current().catalogue(),
            Document(self._json),
        )
        secret, model, version = document.read(_read_envelope)
        caller = catalogue.identify(secret)
        self._caller = caller.name
        caller.require(SCOPES.get(task) or Scope.MANAGE, None if task is FrameType.LIST else model)
        if task is FrameType.LIST:
            return Opened(caller, document, None)
        if model is None or version is None:
            raise BadRequest("the JSON needs `model` and `version`, both strings")
        self._model, self._version = model, version
        route = catalogue.route(model, version, caller) if task in SCOPES else None
        return Opened(caller, document, route)

    def _perform(self, posted: Readable | None) -> bytes:
        caller, document, route = self._opened or self._open()
        if route and self._task == FrameType.EXECUTE:
            self._served = served = route.choose()
            return current().answer(route, served, len(self._json), SessionsExchange, document)[1]
        if route:
            self._served = route.main
            return dumps(describe_session(route.main))
        if self._task == FrameType.CREATE:
            return dumps(create_from_json(caller, parse_strict_object(self._json), posted))
        if self._task == FrameType.DESTROY:
            end_session(caller, self._model, self._version)
            return b"true"
        return dumps(describe_sessions(current().catalogue().visible_to(caller)))
