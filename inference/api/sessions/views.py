"""The sessions API, as onnxruntime-server's clients know it."""

from typing import Any

from inference.api.http.ignored import report_ignored
from inference.api.http.messages import PLAIN_TEXT, ApiRequest, Reply, json_reply
from inference.api.http.views import WAY_BACK, ApiView, InferenceView, PublicView, forcing
from inference.api.sessions.descriptions import describe_session, describe_sessions
from inference.api.tasks.files import OPTIONS as IMAGE_OPTIONS
from inference.api.tasks.files import has_images, read_images
from inference.catalogue.callers import Caller
from inference.codecs.sessions import SessionsExchange
from inference.engine.onnx import runtime
from inference.errors import BadRequest
from inference.lifecycle.worker_context import current
from inference.operations.creating import create_session
from inference.operations.ingest.staging import Readable
from inference.operations.sessions import end_session
from inference.schema.option_kinds import refusal
from inference.tasks.table import IMAGE
from inference.wording import quote, suggestion

CREATE_FIELDS = ("model", "version", "option", "api_key")


class Health(PublicView):
    def get(self, request: ApiRequest) -> Reply:
        return Reply(b"OK", PLAIN_TEXT)


class RuntimeVersion(ApiView):
    def get(self, request: ApiRequest) -> Reply:
        return Reply(runtime.VERSION.encode(), PLAIN_TEXT)


class Sessions(ApiView):
    def get(self, request: ApiRequest) -> Reply:
        return json_reply(describe_sessions(request.catalogue.visible_to(request.user)))

    def post(self, request: ApiRequest) -> Reply:
        return json_reply(create_from_json(request.user, request.settings()))


class OneSession(InferenceView):
    parameters = {"POST": IMAGE_OPTIONS, **forcing(WAY_BACK)}

    def get(self, request: ApiRequest, model: str, version: str) -> Reply:
        return json_reply(describe_session(request.catalogue.resolve(model, version, request.user)))

    def post(self, request: ApiRequest, model: str, version: str) -> Reply:
        route, served = request.choose(model, version)
        body = request.body()
        process = request.process
        if body[:1] != b"{" and has_images(body):
            adapt = read_images(request, body)
            return Reply(process.answer_adapted(route, served, len(body), IMAGE, adapt)[2])
        if request.META.get("QUERY_STRING") and "top" in request.query():
            raise BadRequest("`top` ranks the classes of image files, and this body is JSON")
        exchange, answer = process.answer(route, served, len(body), SessionsExchange, body)
        return (
            report_ignored(Reply(answer), exchange.ignored) if exchange.ignored else Reply(answer)
        )

    def delete(self, request: ApiRequest, model: str, version: str) -> Reply:
        request.catalogue.resolve(model, version, request.user)  # This words a 404 as GET does.
        end_session(request.user, model, version, self.is_forced(request))
        return json_reply(True)


def create_from_json(
    caller: Caller, body: dict[str, Any], posted: Readable | None = None
) -> dict[str, Any]:
    for key in body.keys() - CREATE_FIELDS:
        raise BadRequest(f"the JSON: unknown key {quote(key)}; {suggestion(key, CREATE_FIELDS)}")
    for name in ("model", "version"):
        if not isinstance(body.get(name), str):
            raise refusal(name, "a string", body.get(name))
    create_session(caller, body["model"], body["version"], body.get("option"), posted)
    served = current().catalogue().resolve(body["model"], body["version"], caller)
    return describe_session(served)
