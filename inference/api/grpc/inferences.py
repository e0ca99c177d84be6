"""The requests through which gRPC reaches the data plane."""

import math
from typing import Any

from inference.api.grpc.requests import Reply, Request
from inference.catalogue.catalogue import Catalogue
from inference.codecs.exchange import Target
from inference.codecs.v2.grpc.exchange import GrpcExchange, stream_error
from inference.codecs.v2.grpc.parsing import ParsedRequest, parse_request
from inference.errors import BadRequest, CallerGone, NotFound, ServerError
from inference.lifecycle.startup import current_worker
from inference.serving.call import Address, Answer, Call, Failure
from inference.wording import quote
from models_app.models import Scope

INFER = Scope.INFER.value
# Triton's clients look for these words, after asking for a version that is not a number.
NO_SUCH_VERSION = "failed to get model version from specified version string"


class Inference(Request):
    """It is an InferenceRequest."""

    _is_streamed = False
    _call: Call | None = None
    _parsed: ParsedRequest | None = None
    _size = 0
    _given_id = _given_version = ""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._trace = self._metadata.begin_trace()

    def _attempt(self) -> Reply | None:
        plane = current_worker().plane
        outcome: Answer[GrpcExchange] | Call | Failure = plane.open(self, self._id, self._trace)
        if type(outcome) is Call and outcome.is_inline:
            outcome = plane.attempt(outcome, self)
        if isinstance(outcome, Call):
            self._call = outcome
            return None
        return self._reply(outcome)

    def _perform(self) -> Reply:
        plane, call, self._call = current_worker().plane, self._call, None
        return self._reply(plane.answer(call or plane.open(self, self._id, self._trace), self))

    def refuse(self, error: ServerError) -> Reply:
        plane = current_worker().plane
        return self._reply(plane.refuse(error, self._metadata.caller, self._id, self._trace))

    def _reply(self, outcome: Answer[GrpcExchange] | Failure) -> Reply:
        self._message, self._parsed, self._call = b"", None, None
        version = outcome.version.label if outcome.version else ""
        if isinstance(outcome, Failure):
            error, asked = outcome.error, self._given_version
            if isinstance(error, NotFound) and asked and not asked.isdecimal():
                error = NotFound(f"{error} ({NO_SUCH_VERSION} {quote(asked)})")
            return self.reply_to_error(error, version)
        return self._logged(Reply(outcome.body, None, version, outcome.exchange.ignored))

    def address(self, catalogue: Catalogue) -> Address:
        try:
            caller = self._metadata.identify(catalogue)
            caller.require(INFER)
        except ServerError:
            self._is_streamed = False  # A stream does not outlive its key.
            raise
        message = self._take_message()
        self._size, self._parsed = len(message), parse_request(message)
        request = self._parsed.request
        model, version = request.model_name, request.model_version
        self._given_id, self._given_version = request.id, version
        self._subject = f"{model}/{version}" if version else model
        if not model:
            raise BadRequest("the request needs a model_name")
        # A compressed message's length does not say what it costs.
        return caller, model, version or None, None if self._is_compressed else self._size

    def receive(self) -> int:
        return self._size

    def decode(self, target: Target) -> GrpcExchange:
        parsed, self._parsed = self._parsed, None
        assert parsed
        if self.is_gone():
            raise CallerGone
        exchange = GrpcExchange(target, parsed, self._is_streamed)
        if self._metadata.deadline < math.inf:
            exchange.timeout = min(exchange.timeout or math.inf, self._metadata.seconds_left())
        return exchange


class StreamedInference(Inference):
    """As in Triton, an error is a reply, unless the stream has asked to end at the first."""

    _is_streamed = True

    def reply_to_error(self, error: ServerError, version: str = "") -> Reply:
        if not self._is_streamed or self._metadata.text(b"triton_grpc_error") == "true":
            return super().reply_to_error(error, version)
        body = stream_error(error.message, self._given_id)
        return self._logged(Reply(body, None, version), error.status)
