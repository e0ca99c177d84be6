"""The Open Inference Protocol, with the extensions that Triton's clients use."""

from inference.api.http.inference_view import GroupView
from inference.api.http.lists import long_list
from inference.api.http.messages import BINARY, JSON, ApiRequest, Reply, json_reply
from inference.api.http.views import ApiView, PublicView
from inference.api.v2.descriptions import (
    describe_metadata,
    describe_server,
    model_config,
    statistics,
)
from inference.codecs.compression import choose_encoding, deflate
from inference.codecs.exchange import Target
from inference.codecs.patterns import Pattern
from inference.codecs.v2.http import V2Exchange
from inference.codecs.v2.request import REQUEST
from inference.errors import BadRequest, Unavailable, unexpected
from inference.schema.triton.messages import to_json
from inference.serving.call import Answer
from inference.wording import quote

HEADER_LENGTH = "Inference-Header-Content-Length"
HEADER_LENGTH_KEY = "HTTP_INFERENCE_HEADER_CONTENT_LENGTH"


class Live(PublicView):
    def get(self, request: ApiRequest) -> Reply:
        return json_reply({"live": True})


class Ready(PublicView):
    def get(self, request: ApiRequest) -> Reply:
        if reason := request.worker.health.why_not_ready():
            raise Unavailable(reason)
        return json_reply({"ready": True, "live": True})


class ServerMetadata(ApiView):
    def get(self, request: ApiRequest) -> Reply:
        return json_reply(describe_server())


class ModelMetadata(ApiView):
    def get(self, request: ApiRequest, model: str, version: str | None = None) -> Reply:
        served = request.catalogue.resolve(model, version, request.user)
        listed = request.catalogue.resolve_all(model, version, request.user)
        return json_reply(describe_metadata(served, listed))


class ModelReady(ApiView):
    def get(self, request: ApiRequest, model: str, version: str | None = None) -> Reply:
        served = request.catalogue.resolve(model, version, request.user)
        if reason := request.worker.plane.why_unavailable(served):
            raise Unavailable(reason)
        return json_reply({"name": model, "ready": True})


class ModelConfig(ApiView):
    def get(self, request: ApiRequest, model: str, version: str | None = None) -> Reply:
        served = request.catalogue.resolve(model, version, request.user)
        return json_reply(to_json(model_config(served), with_defaults=True))


class ModelStatistics(ApiView):
    def get(self, request: ApiRequest, model: str, version: str | None = None) -> Reply:
        chosen = request.catalogue.resolve_all(model, version, request.user)
        return json_reply({"model_stats": long_list(statistics(chosen))})


class AllStatistics(ApiView):
    def get(self, request: ApiRequest) -> Reply:
        visible = request.catalogue.visible_to(request.user)
        return json_reply({"model_stats": long_list(statistics(visible))})


class Infer(GroupView[V2Exchange]):
    bodies = {"POST": REQUEST}

    def receive(self) -> int:
        header, tail = self._received = _read_parts(self.request)
        return len(header or b"") + len(tail)

    def decode(self, target: Target) -> V2Exchange:
        return V2Exchange(target, *self._take_received())

    def pattern(self, exchange: V2Exchange, body: bytes, target: Target) -> Pattern:
        declared = self.request.META.get(HEADER_LENGTH_KEY)
        return exchange.pattern(body, None if declared is None else int(declared))

    def reply_to_answer(self, answer: Answer[V2Exchange]) -> Reply:
        body, header_length = answer.body, answer.exchange.header_length
        reply = Reply(body, JSON if header_length is None else BINARY)
        if header_length is not None:
            reply.headers.append((HEADER_LENGTH, str(header_length)))
        accepted = self.request.META.get("HTTP_ACCEPT_ENCODING")
        if accepted and (encoding := choose_encoding(accepted, len(body))):
            reply.body = deflate(body, encoding)
            reply.headers.append(("Content-Encoding", encoding))
        return reply


def _read_parts(request: ApiRequest) -> tuple[bytes | None, bytes | memoryview]:
    """Returns the body's JSON (None in a raw request), and its binary tensors."""
    declared = request.META.get(HEADER_LENGTH_KEY)
    if declared is None:
        return request.body(), b""
    if not (declared.isdecimal() and len(declared) < 20):
        raise unexpected(HEADER_LENGTH, "a number of bytes", quote(declared))
    length = int(declared)
    is_plain = request.left is not None and "HTTP_CONTENT_ENCODING" not in request.META
    if is_plain:
        request.check_length()
        header, tail = request.read(length), request.read_rest()
    else:
        body = request.body()
        header, tail = body[:length], memoryview(body)[length:]
    if len(header) < length:
        raise BadRequest(f"{HEADER_LENGTH} is {length}, but the body has only {len(header)} bytes")
    return header or None, tail
