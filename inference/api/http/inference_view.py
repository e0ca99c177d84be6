"""The view through which an HTTP request reaches the data plane."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any, Self

from inference.api.http.ignored import report_ignored
from inference.api.http.messages import NOBODY, PAYLOAD_LIMIT, ApiRequest, Reply
from inference.api.http.views import INFER, ApiView
from inference.catalogue.catalogue import Catalogue
from inference.codecs.exchange import Exchange, Target
from inference.codecs.patterns import Pattern
from inference.errors import ServerError
from inference.monitoring.tracing.spans import Trace
from inference.serving.call import Address, Answer, Call, Failure, Group


class InferenceView[AnExchange: Exchange](ApiView):
    """Its POST is an InferenceRequest. A subclass supplies `decode`."""

    scopes = {**ApiView.scopes, "POST": INFER}
    _opened: Answer[AnExchange] | Call | Failure | None = None
    _received: Any = None  # the body, between `receive` and `decode`

    def is_inline(self) -> bool:
        request = self.request
        if request.method != "POST":
            return False
        opened = self._opened or self._open()
        if type(opened) is Call and opened.is_inline:
            opened = self._opened = request.worker.plane.attempt(opened, self)
        return opened is not None and type(opened) is not Call

    def needs_whole_body(self) -> bool:
        if self.request.method != "POST":
            return super().needs_whole_body()
        if (opened := self._open()) is None:
            return super().needs_whole_body()
        return type(opened) is Call and (self.request.left or 0) <= PAYLOAD_LIMIT

    def _open(self) -> Answer[AnExchange] | Call | Failure | None:
        request = self.request
        if "model" in self.kwargs:
            self._opened = request.worker.plane.open(self, request.id, request.trace)
        else:  # The model is named in the body, which only a thread may read.
            with suppress(ServerError):  # `open` will meet this again, and count it.
                caller = self.authenticate(request.catalogue)
                self._opened = request.worker.plane.screen(caller, request.id, request.trace)
        return self._opened

    def refusing(self, error: ServerError) -> Self:
        request = self.request
        if request.method == "POST":
            caller = None if request.user is NOBODY else request.user
            self._opened = request.worker.plane.refuse(error, caller, request.id, request.trace)
        return super().refusing(error)

    def dispatch(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        """A call that is open has been through all that DRF's dispatch would do before `post`."""
        if self._opened is None:
            return super().dispatch(request, *args, **kwargs)
        try:
            reply = self.post(request)
        except Exception as error:
            reply = self.handle_exception(error)
        return self.finalize_response(request, reply)

    def initial(self, request: Any, *args: Any, **kwargs: Any) -> None:
        if request.method != "POST":  # The data plane authorises an inference.
            super().initial(request, *args, **kwargs)

    def post(self, request: ApiRequest, **arguments: str) -> Reply:
        plane = request.worker.plane
        outcome = self._opened or plane.open(self, request.id, request.trace)
        if isinstance(outcome, Call):
            outcome = plane.answer(outcome, self)
        self._opened = self._received = None
        if isinstance(outcome, Failure):
            request.served = outcome.version
            return self.reply_to_error(outcome.error)
        return self._reply(outcome)

    def _reply(self, answer: Answer[AnExchange]) -> Reply:
        self.request.served = answer.version
        reply = self.reply_to_answer(answer)
        ignored = answer.exchange.ignored
        return report_ignored(reply, ignored) if ignored else reply

    def address(self, catalogue: Catalogue) -> Address:
        request, arguments = self.request, self.kwargs
        size = request.left
        # A compressed body's length does not say what it costs, and one over the limit is not read.
        if size is not None and (size > PAYLOAD_LIMIT or "HTTP_CONTENT_ENCODING" in request.META):
            size = None
        return self.authenticate(catalogue), arguments["model"], arguments.get("version"), size

    def receive(self) -> int:
        self._received = self.request.body()
        return len(self._received)

    def decode(self, target: Target) -> AnExchange:
        raise NotImplementedError

    def _take_received(self) -> Any:
        """The body is freed as soon as it is decoded, and so does not wait in the queue."""
        received, self._received = self._received, None
        return received

    def is_gone(self) -> bool:
        ask = self.request.is_gone
        return bool(ask and ask())

    def reply_to_answer(self, answer: Answer[AnExchange]) -> Reply:
        return Reply(answer.body)


class GroupView[AnExchange: Exchange](InferenceView[AnExchange]):
    """Its POST is a GroupRequest. A subclass also supplies `pattern`."""

    def post_group(
        self, bodies: Sequence[bytes], form: Hashable, traces: Sequence[Trace]
    ) -> list[Reply] | None:
        group = Group(self, bodies, form, traces)
        return self.request.worker.plane.attempt_group(group, self._reply)  # type: ignore[no-any-return]

    def pattern(self, exchange: AnExchange, body: bytes, target: Target) -> Pattern:
        raise NotImplementedError
