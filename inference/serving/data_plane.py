"""The one path that every inference takes, whatever its protocol and its task."""

import threading
import time
from contextlib import AbstractContextManager

from django.conf import settings

from inference.catalogue.callers import Caller
from inference.catalogue.catalogue import Catalogue
from inference.catalogue.follower import CatalogueFollower
from inference.catalogue.served_version import ServedVersion
from inference.codecs.exchange import Exchange, check_reply_size
from inference.engine.engine import Engine
from inference.engine.ticket import Ticket
from inference.errors import RateLimited, Unavailable
from inference.monitoring.worker_status import WorkerStatus
from inference.serving.admission import Admission
from inference.serving.call import AnExchange, Answer, Call, Failure, InferenceRequest
from inference.serving.failures import as_server_error
from inference.serving.key_limits import KeyLimiter
from inference.serving.quarantine import Quarantine
from inference.serving.runs import TimedRuns
from inference.serving.shadows import Answered, Shadows
from inference.serving.version_state import VersionState
from inference.system.counters import NO_SESSION, Counters, KeyCells, KeyColumn
from models_app.models import Scope

INFER = Scope.INFER.value
ANSWERED = KeyColumn.ANSWERED.value
# Decoding holds the GIL, so doing several of these at once would only multiply their memory.
HUGE_BODY = 8 * 2**20


class DataPlane:
    """Authorises, routes, admits, decodes, runs, encodes, counts and shadows each inference.

    It owns admission, each version's state and the shadows. A front end calls `open` and then
    `answer`, and neither raises. Any thread may call them, but the worker's loop may call `answer`
    only for what `open` has marked as inline. It makes no query.
    """

    def __init__(
        self,
        follower: CatalogueFollower,
        engine: Engine,
        admission: Admission,
        limiter: KeyLimiter,
        quarantine: Quarantine,
        counters: Counters,
        status: WorkerStatus,
    ) -> None:
        self._follower, self._engine, self._admission = follower, engine, admission
        self._quarantine, self._counters, self._status = quarantine, counters, status
        self._limiter, self._key_cells = limiter, KeyCells(counters)
        self._shadows = Shadows(engine, quarantine, counters)
        self._states: dict[ServedVersion, VersionState] = {}
        self._decoding_huge = threading.Lock()
        follower.on_change(self._forget_ended_versions)

    def open(self, request: InferenceRequest[Exchange], request_id: str) -> Call | Failure:
        """Authorises and routes a request, and decides whether it may be answered inline.

        An overloaded version, or a key at its limits, refuses it here, before its body is read.
        It takes nothing that must be given back, so a front end may drop the call unanswered.
        """
        caller = served = None
        try:
            catalogue = self._follower.current()
            caller, model, version, size = request.address(catalogue)
            caller.require(INFER, model)
            route = catalogue.route(model, version, caller)
            served = route.choose()
            if caller.limits:
                self._limiter.check(caller.limits)
            if reason := self._quarantine.why_set_aside(served):
                raise Unavailable(reason)
            state = self._states.get(served) or self._state_of(served)
            is_small = size is not None and size <= state.inline.size
            is_inline = is_small and self._engine.may_run_inline(served.spec)
            if state.in_flight and not is_inline:
                self._admission.check(state, size or 0)
        except Exception as error:
            return self._fail(error, caller, served, request_id, nanoseconds=0)
        return Call(request_id, caller, route, served, size, is_inline)

    def screen(self, caller: Caller, request_id: str) -> Failure | None:
        """Refuses a key at its limits, for a front end that would have to read a body to `open`."""
        try:
            if caller.limits:
                self._limiter.check(caller.limits)
        except RateLimited as error:
            return self._fail(error, caller, None, request_id, nanoseconds=0)
        return None

    def answer(
        self, call: Call | Failure, request: InferenceRequest[AnExchange]
    ) -> Answer[AnExchange] | Failure:
        """Takes what `open` has returned for this request."""
        if isinstance(call, Failure):
            return call
        started, caller, window = time.perf_counter_ns(), call.caller, None
        try:
            if caller.limits:
                window = self._limiter.enter(caller.limits)
            size = request.receive()
            state = self._states.get(call.version) or self._state_of(call.version)
            if call.is_inline:
                return self._infer(call, request, state, size)
            self._admission.enter(state, size)
            try:
                return self._infer(call, request, state, size)
            finally:
                self._admission.leave(state, size)
        except Exception as error:
            spent = time.perf_counter_ns() - started
            return self._fail(error, caller, call.version, call.id, spent)
        finally:
            if window:
                self._limiter.leave(window)

    def receiving(self, size: int) -> AbstractContextManager[None]:
        """A front end reads a body of this size within the block, which bounds their memory."""
        return self._admission.receiving(size)

    def why_unavailable(self, served: ServedVersion) -> str:
        """Returns why this worker cannot run a version, or "" if nothing says that it cannot."""
        try:
            return self._quarantine.why_set_aside(served) or self._engine.load_failure(served.spec)
        except Unavailable as error:
            return str(error)

    def _infer(
        self, call: Call, request: InferenceRequest[AnExchange], state: VersionState, size: int
    ) -> Answer[AnExchange]:
        served, engine = call.version, self._engine
        target, started, arrived = served.target, time.perf_counter_ns(), time.monotonic()
        if size < HUGE_BODY:
            exchange = request.decode(target)
        else:
            with self._decoding_huge:
                exchange = request.decode(target)

        timeout = min(exchange.timeout, state.timeout) if exchange.timeout else state.timeout
        ticket = Ticket(arrived + timeout, call.caller.name, exchange.priority, request.is_gone)
        infer = engine.infer_inline if call.is_inline else engine.infer
        runs = TimedRuns(engine, infer, served, ticket)
        outputs = exchange.run(runs)
        ran, queued, computed = time.perf_counter_ns(), runs.queue_ns, runs.compute_ns

        if not call.is_inline:
            check_reply_size(exchange.memory_to_encode(outputs), target.reply_limit)
            state.observe_queued(computed if runs.batch else 0)
        body = exchange.encode(outputs)

        # All that is done before and between the runs counts as decoding, tokenising included.
        decoding, encoding = ran - started - queued - computed, time.perf_counter_ns() - ran
        rows = exchange.count_rows(target)
        state.counters.succeeded(decoding, queued, computed, encoding, rows, runs.batch)
        if call.size is not None:
            state.inline.observe(size, decoding + computed + encoding)
        if call.route.shadow and call.route.is_shadowed(served):
            self._shadows.offer(Answered(call.route, exchange, outputs, computed), size)
        self._key_cells[call.caller.counter_id][ANSWERED] += 1
        return Answer(served, exchange, outputs, body)

    def _fail(
        self,
        cause: Exception,
        caller: Caller | None,
        served: ServedVersion | None,
        request_id: str,
        nanoseconds: int,
    ) -> Failure:
        error = as_server_error(cause)
        # These lead back to the request, whose body would then stay until the next collection.
        error.__traceback__ = error.__context__ = error.__cause__ = None
        row = self._counters.row_of(served.counter_id if served else NO_SESSION)
        row.failed(error.status, nanoseconds)
        is_limited = isinstance(error, RateLimited)
        if caller:
            column = KeyColumn.LIMITED if is_limited else KeyColumn.FAILED
            self._key_cells[caller.counter_id][column] += 1
        if served and not is_limited:  # One key's flood must not push out the version's errors.
            self._status.note(served.counter_id, error.status, error.without_values, request_id)
        return Failure(served, error, is_inline=isinstance(error, Unavailable))

    def _state_of(self, served: ServedVersion) -> VersionState:
        counters = self._counters.row_of(served.counter_id)
        state = VersionState(served, counters, settings.REQUEST_TIMEOUT)
        return self._states.setdefault(served, state)

    def _forget_ended_versions(self, catalogue: Catalogue) -> None:
        for served in set(self._states).difference(catalogue.sessions):
            del self._states[served]
