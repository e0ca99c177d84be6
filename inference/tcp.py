"""onnxruntime-server's TCP protocol: what each frame does. The worker moves the bytes."""

import time
from typing import Any, NamedTuple

from django.db import connection

from inference.api.failures import as_server_error
from inference.api.sessions import create_from_json
from inference.engine.option_kinds import refusal
from inference.errors import BadRequest, ServerError
from inference.operations.sessions import end_session
from inference.operations.staging import Readable
from inference.serving import access_log
from inference.serving.access import Caller
from inference.serving.catalogue import Route
from inference.serving.descriptions import describe_session, describe_sessions
from inference.serving.process import current
from inference.serving.served import Served
from inference.wire.document import Document, Reader
from inference.wire.frames import ERROR, TASKS, Task, frame
from inference.wire.json_out import dumps
from inference.wire.plain_json import parse_strict_object
from inference.wire.sessions import SessionsExchange
from models_app.models import Scope

ENVELOPE = ("api_key", "model", "version")
SCOPES = {Task.EXECUTE: Scope.INFER.value, Task.GET: Scope.READ.value, Task.LIST: Scope.READ.value}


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
        self._served: Served | None = None
        self._caller, self._model, self._version = "-", "", ""

    def answers_at_once(self) -> bool:
        if self._task != Task.EXECUTE:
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
            if self._task == Task.EXECUTE:
                current().note_failure(self._served, failure, own_id, time.perf_counter() - started)
        if self._task != Task.EXECUTE:
            connection.close()
        if access_log.IS_ON:
            name = TASKS[self._task].name.lower() if self._task in TASKS else self._task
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
        if self._task not in TASKS:
            known = ", ".join(f"{task.value} ({task.name.lower()})" for task in Task)
            raise BadRequest(f"unknown type {self._task}; expected {known}")
        task, catalogue, document = TASKS[self._task], current().catalogue(), Document(self._json)
        secret, model, version = document.read(_read_envelope)
        caller = catalogue.identify(secret)
        self._caller = caller.name
        caller.require(SCOPES.get(task) or Scope.MANAGE, None if task is Task.LIST else model)
        if task is Task.LIST:
            return Opened(caller, document, None)
        if model is None or version is None:
            raise BadRequest("the JSON needs `model` and `version`, both strings")
        self._model, self._version = model, version
        route = catalogue.route(model, version, caller) if task in SCOPES else None
        return Opened(caller, document, route)

    def _perform(self, posted: Readable | None) -> bytes:
        caller, document, route = self._opened or self._open()
        if route and self._task == Task.EXECUTE:
            self._served = served = route.choose()
            return current().answer(route, served, len(self._json), SessionsExchange, document)[1]
        if route:
            self._served = route.main
            return dumps(describe_session(route.main))
        if self._task == Task.CREATE:
            return dumps(create_from_json(caller, parse_strict_object(self._json), posted))
        if self._task == Task.DESTROY:
            end_session(caller, self._model, self._version)
            return b"true"
        return dumps(describe_sessions(current().catalogue().visible_to(caller)))
