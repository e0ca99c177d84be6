"""The sessions API over HTTP, as onnxruntime-server's clients know it."""

from collections.abc import Sequence
from typing import Any

from inference.api.http.inference_view import GroupView
from inference.api.http.messages import PLAIN_TEXT, ApiRequest, Reply, json_reply
from inference.api.http.views import WAY_BACK, ApiView, PublicView, forcing
from inference.api.sessions.creating import CREATE, create_from_json
from inference.api.sessions.descriptions import describe_session, describe_sessions
from inference.api.tasks import files, table_files
from inference.api.tasks.table_files import TakesTableFiles
from inference.codecs.exchange import Exchange, Target
from inference.codecs.json.writer import dumps, memory_to_dump
from inference.codecs.patterns import Pattern, Unlike
from inference.codecs.sessions import SessionsExchange
from inference.engine.onnx import runtime
from inference.operations.sessions.ending import end_session
from inference.schema.option_kinds import Group

OPTIONS = Group(fields={**files.EVERY_OPTION.fields, **table_files.OPTIONS.fields})


def _write(target: Target, outputs: Sequence[Any]) -> bytes:
    return dumps(dict(zip(target.signature.output_names, outputs, strict=True)))


def _memory_to_write(outputs: Sequence[Any]) -> int:
    return sum(map(memory_to_dump, outputs))


class Health(PublicView):
    def get(self, request: ApiRequest) -> Reply:
        return Reply(b"OK", PLAIN_TEXT)


class RuntimeVersion(ApiView):
    def get(self, request: ApiRequest) -> Reply:
        return Reply(runtime.VERSION.encode(), PLAIN_TEXT)


class Sessions(ApiView):
    bodies = {"POST": CREATE}

    def get(self, request: ApiRequest) -> Reply:
        return json_reply(describe_sessions(request.catalogue.visible_to(request.user)))

    def post(self, request: ApiRequest) -> Reply:
        return json_reply(create_from_json(request.user, request.json(CREATE)))


class OneSession(TakesTableFiles, GroupView[Exchange]):
    parameters = {"POST": OPTIONS, **forcing(WAY_BACK)}

    def get(self, request: ApiRequest, model: str, version: str) -> Reply:
        return json_reply(describe_session(request.catalogue.resolve(model, version, request.user)))

    def delete(self, request: ApiRequest, model: str, version: str) -> Reply:
        request.catalogue.resolve(model, version, request.user)  # This words a 404 as GET does.
        end_session(request.user, model, version, self.is_forced())
        return json_reply(True)

    def decode(self, target: Target) -> Exchange:
        request, body = self.request, self._take_received()
        if body[:1] != b"{" and not self.table_format and files.has_files(body):
            return files.decode_files(request, body, target)
        if request.META.get("QUERY_STRING"):
            files.refuse_options(request)
        if rows := self.decode_table_file(target, body, _write, _memory_to_write):
            return rows
        return SessionsExchange(target.signature, body, target.table)

    def pattern(self, exchange: Exchange, body: bytes, target: Target) -> Pattern:
        if not isinstance(exchange, SessionsExchange):
            raise Unlike
        return exchange.pattern(body, target.signature)
