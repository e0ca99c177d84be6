"""The view through which an HTTP request reaches the data plane."""

from contextlib import suppress
from typing import Any, Generic, TypeVar

from inference.api.http.ignored import report_ignored
from inference.api.http.messages import PAYLOAD_LIMIT, ApiRequest, Reply
from inference.api.http.views import INFER, ApiView
from inference.catalogue.catalogue import Catalogue
from inference.codecs.exchange import Exchange, Target
from inference.errors import ServerError
from inference.serving.call import Address, Answer, Call, Failure

AnExchange = TypeVar("AnExchange", bound=Exchange)


class InferenceView(ApiView, Generic[AnExchange]):
    """Its POST is an InferenceRequest. A subclass supplies `receive` and `decode`."""

    scopes = {**ApiView.scopes, "POST": INFER}
    _opened: Call | Failure | None = None
    received: Any = None  # A subclass keeps the body here, between `receive` and `decode`.

    def is_inline(self) -> bool:
        request = self.request
        if request.method != "POST":
            return False
        if "model" not in self.kwargs:  # It is named in the body, which only a thread may read.
            with suppress(ServerError):  # `open` will meet this again, and count it.
                caller = self.authenticate(request.catalogue)
                self._opened = request.worker.plane.screen(caller, request.id)
            return self._opened is not None
        self._opened = opened = request.worker.plane.open(self, request.id)
        return bool(opened.is_inline)

    def initial(self, request: Any, *args: Any, **kwargs: Any) -> None:
        if request.method != "POST":  # The data plane authorises an inference.
            super().initial(request, *args, **kwargs)

    def post(self, request: ApiRequest, **arguments: str) -> Reply:
        plane = request.worker.plane
        outcome = plane.answer(self._opened or plane.open(self, request.id), self)
        request.served = outcome.version
        self.received = None  # The view lives for as long as a slow client takes to read its reply.
        if isinstance(outcome, Failure):
            return self.reply_to_error(outcome.error)
        reply = self.reply_to_answer(outcome)
        ignored = outcome.exchange.ignored
        return report_ignored(reply, ignored) if ignored else reply

    def address(self, catalogue: Catalogue) -> Address:
        request, arguments = self.request, self.kwargs
        size = request.left
        # A compressed body's length does not say what it costs, and one over the limit is not read.
        if size is not None and (size > PAYLOAD_LIMIT or "HTTP_CONTENT_ENCODING" in request.META):
            size = None
        return self.authenticate(catalogue), arguments["model"], arguments.get("version"), size

    def receive(self) -> int:
        raise NotImplementedError

    def decode(self, target: Target) -> AnExchange:
        raise NotImplementedError

    def is_gone(self) -> bool:
        return False

    def reply_to_answer(self, answer: Answer[AnExchange]) -> Reply:
        return Reply(answer.body)
