"""The one path that every inference takes, whatever its protocol and its task."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from inference.catalogue.callers import Caller
from inference.catalogue.follower import CatalogueFollower
from inference.catalogue.served_version import ServedVersion, why_any_step
from inference.codecs.exchange import Exchange, check_reply_size
from inference.codecs.json.budget import memory_of
from inference.codecs.json.document import SMALL_BODY
from inference.engine.engine import Engine
from inference.engine.ticket import Ticket
from inference.errors import RateLimited, Unavailable, WrongInputs, WrongTask
from inference.monitoring.tracing.spans import Trace
from inference.monitoring.worker_status import WorkerStatus
from inference.serving.admission import Admission
from inference.serving.call import Answer, Call, Decoded, Failure, Group, InferenceRequest
from inference.serving.failures import as_server_error
from inference.serving.key_limits import KeyLimiter
from inference.serving.pipelines.calls import Pipelines, may_run_inline
from inference.serving.pipelines.stacked import StackedPipeline, takes_groups
from inference.serving.quarantine import Quarantine
from inference.serving.runs import Infer, TimedRuns, traced
from inference.serving.shadows import Answered, Shadows
from inference.serving.version_state import VersionState, VersionStates
from inference.system.counters import NO_SESSION, Counters, KeyCells, KeyColumn
from inference.system.memory import HOLDING, Holding, MemoryAccount, NoRoom
from models_app.models import Scope

INFER = Scope.INFER.value
ANSWERED = KeyColumn.ANSWERED.value

type Refusal = tuple[Exception, Caller | None, ServedVersion | None]


class DataPlane:
    """Authorises, routes, admits, decodes, runs, encodes, counts, traces and shadows inferences.

    It owns admission, each version's state and the shadows. A front end calls `open` and then
    `answer`, and neither raises. Any thread may call them, but the worker's loop calls `attempt`
    in place of `answer`, and only for what `open` has marked as inline. The loop may first offer
    several requests to `attempt_group`. It makes no query.
    """

    def __init__(
        self,
        follower: CatalogueFollower,
        engine: Engine,
        admission: Admission,
        memory: MemoryAccount,
        limiter: KeyLimiter,
        quarantine: Quarantine,
        counters: Counters,
        status: WorkerStatus,
    ) -> None:
        self._follower, self._engine, self._admission = follower, engine, admission
        self._quarantine, self._counters, self._status = quarantine, counters, status
        self._limiter, self._key_cells = limiter, KeyCells(counters)
        self._shadows = Shadows(engine, quarantine, counters, status)
        self._states = VersionStates(counters)
        self._pipelines = Pipelines(engine, admission, counters, status, self._states)
        self._memory = memory
        follower.on_change(self._states.forget_ended)

    def open(
        self, request: InferenceRequest[Exchange], request_id: str, trace: Trace | None = None
    ) -> Call | Failure:
        """Authorises and routes a request, and decides whether it may be answered inline.

        An overloaded version, or a key at its limits, refuses it here, before its body is read.
        It takes nothing that must be given back, so a front end may drop the call unanswered.
        """
        opened = self._open(request, request_id)
        if isinstance(opened, Call):
            opened.trace = trace
            return opened
        return self._fail(*opened, request_id, trace)

    def _open(self, request: InferenceRequest[Exchange], request_id: str) -> Call | Refusal:
        """Counts nothing."""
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
            state = self._states[served]
            is_small = size is not None and size <= state.inline.size
            is_inline = is_small and may_run_inline(self._engine, served)
            if state.in_flight and not is_inline:
                self._admission.check(state, caller.name)
            if served.is_pipeline and not is_inline:
                self._pipelines.admit(served, caller.name)
        except Exception as error:
            return error, caller, served
        return Call(request_id, caller, route, served, size, is_inline)

    def screen(self, caller: Caller, request_id: str, trace: Trace | None = None) -> Failure | None:
        """Refuses a key at its limits, for a front end that would have to read a body to `open`."""
        try:
            if caller.limits:
                self._limiter.check(caller.limits)
        except RateLimited as error:
            return self._fail(error, caller, None, request_id, trace)
        return None

    def answer[AnExchange: Exchange](
        self, call: Call | Failure, request: InferenceRequest[AnExchange]
    ) -> Answer[AnExchange] | Failure:
        """Takes what `open` has returned for this request."""
        outcome: Answer[AnExchange] | Call | Failure = call
        while isinstance(outcome, Call):
            outcome = self.attempt(outcome, request)
        return outcome

    def attempt[AnExchange: Exchange](
        self, call: Call, request: InferenceRequest[AnExchange]
    ) -> Answer[AnExchange] | Call | Failure:
        """An inline call comes back as one to be queued, if it decodes to something unfamiliar."""
        started, caller, window = time.perf_counter_ns(), call.caller, None
        state = self._states[call.version]
        try:
            if limits := caller.limits:  # One that has come back is counted in its minute already.
                window = self._limiter.enter(
                    replace(limits, requests_per_minute=None) if call.decoded else limits
                )
            if not call.is_inline:
                return self._queue(call, request, state)
            size = request.receive()
            exchange = request.decode(call.version.target)
            decoding, kind = time.perf_counter_ns() - started, exchange.cost_key()
            if kind in state.inline.kinds:
                return self._infer(call, request, state, (exchange, kind, size, decoding), None)
            state.inline.observe_unanswered(size, decoding)
            return replace(call, is_inline=False, decoded=(exchange, kind, size, decoding))
        except Exception as error:
            spent = time.perf_counter_ns() - started
            if call.is_inline:
                state.inline.observe_unanswered(call.size or 0, spent)
            return self._fail(error, caller, call.version, call.id, call.trace, spent)
        finally:
            if window:
                self._limiter.leave(window)

    def attempt_group[Reply](
        self, group: Group, write: Callable[[Answer[Any]], Reply]
    ) -> list[Reply] | None:
        """Answers all of them inline, with one check of the key and where it can with one run.

        If anything stands in the way of any of them, it counts nothing and returns None. Each then
        takes its own way, and so gets its own error.
        """
        started, count = time.perf_counter_ns(), len(group.bodies)
        call = self._open(group.first, "")
        if not (isinstance(call, Call) and call.is_inline):
            return None
        served, size = call.version, max(map(len, group.bodies))
        state = self._states[served]
        # A key's limits, a split and a shadow each decide something for every single request.
        if call.caller.limits or call.route.split or call.route.shadow or size > state.inline.size:
            return None
        try:
            pipeline = None
            if served.is_pipeline:
                steps = self._pipelines.steps_of(served, state)
                if group.traces or not takes_groups(served, steps):  # A trace has a span a step.
                    return None
                pipeline = StackedPipeline(self._engine, served, steps)
            lead, stacked = state.series[group.form].decode(group, served.target)
            exchange, names = lead.exchange, lead.exchange.output_names
            if lead.kind not in state.inline.kinds:
                return None
            decoded = time.perf_counter_ns()
            if pipeline:
                answers, batch = pipeline.infer(stacked, names)
            else:
                answers, batch = self._engine.infer_stacked(served.spec, stacked, names)
            ran = time.perf_counter_ns()
            if served.signature.output_shapes:
                for outputs in answers:
                    served.signature.check_outputs(names, outputs)
            replies = [
                write(Answer(served, exchange, outputs, exchange.encode(outputs)))
                for outputs in answers
            ]
        except Exception:
            return None
        ended, rows = time.perf_counter_ns(), exchange.count_rows(served.target)
        computed = (ran - decoded) * batch // count
        decoding, encoding = (decoded - started) // count, (ended - ran) // count
        state.counters.succeeded(decoding, 0, computed, encoding, rows, batch, count)
        if pipeline:
            pipeline.count()
        state.inline.observe(size, lead.kind, (ended - started) // count)
        self._key_cells[call.caller.counter_id][ANSWERED] += count
        for trace in group.traces:  # Each has waited through the stages of the whole group.
            trace.decoded(started, is_queued=False)
            trace.add_run(decoded, ran, batch)
            trace.answered(served, ran, ended, rows)
        return replies

    def refuse(
        self, error: Exception, caller: Caller | None, request_id: str, trace: Trace | None = None
    ) -> Failure:
        """Counts a request that its front end could not take in, which is no version's fault."""
        return self._fail(error, caller, None, request_id, trace)

    def why_unavailable(self, served: ServedVersion) -> str:
        """Returns why this worker cannot run a version, or "" if nothing says that it cannot."""
        if served.is_pipeline:
            return served.why_broken or why_any_step(served, self.why_unavailable)
        try:
            return self._quarantine.why_set_aside(served) or self._engine.load_failure(served.spec)
        except Unavailable as error:
            return str(error)

    def _queue[AnExchange: Exchange](
        self, call: Call, request: InferenceRequest[AnExchange], state: VersionState
    ) -> Answer[AnExchange]:
        name, given = call.caller.name, HOLDING.get()
        holding = given or Holding(self._memory, name)
        if not given:  # Only our own worker gives one.
            HOLDING.set(holding)
        elif holding.owner != name:
            holding.hand_to(name)
        try:
            size = call.decoded[2] if call.decoded else request.receive()
            if size > holding.held:
                holding.hold(size)
            if call.version.is_pipeline:
                self._pipelines.admit(call.version, name)
            self._admission.enter(state, name)
            try:
                decoded = call.decoded or self._decode(call, request, size, holding)
                return self._infer(call, request, state, decoded, holding)
            finally:
                self._admission.leave(state, name)
        finally:
            if not given:
                holding.hold(0)
                HOLDING.set(None)

    def _decode(
        self, call: Call, request: InferenceRequest[Exchange], size: int, holding: Holding
    ) -> Decoded:
        started = time.perf_counter_ns()
        exchange = request.decode(call.version.target)
        if size > SMALL_BODY or holding.working:
            holding.hold(max(size, exchange.memory()))
        return exchange, exchange.cost_key(), size, time.perf_counter_ns() - started

    def _infer[AnExchange: Exchange](
        self,
        call: Call,
        request: InferenceRequest[AnExchange],
        state: VersionState,
        decoded: Decoded,
        holding: Holding | None,
    ) -> Answer[AnExchange]:
        """An inline call has no holding. One just like it has been within the limits before."""
        exchange, kind, size, decoding = decoded
        served, engine, started = call.version, self._engine, time.perf_counter_ns()
        target, arrived = served.target, time.monotonic() - decoding / 1e9
        timeout = min(exchange.timeout, state.timeout) if exchange.timeout else state.timeout
        ticket = Ticket(
            arrived + timeout,
            call.caller.name,
            exchange.priority,
            request.is_gone,
            exchange.queue_timeout,
        )
        infer: Infer = engine.infer if holding else engine.infer_inline
        if trace := call.trace:
            trace.decoded(started - decoding, is_queued=holding is not None)
        if served.is_pipeline:
            infer = self._pipelines.infer_for(served, state, call.id, trace, holding)
        elif trace:
            infer = traced(infer, trace, is_queued=holding is not None)
        runs = TimedRuns(engine, infer, served, ticket)
        outputs = exchange.run(runs)
        ran, queued, computed = time.perf_counter_ns(), runs.queue_ns, runs.compute_ns

        if holding:
            needed = exchange.memory_to_encode(outputs)
            check_reply_size(needed, target.reply_limit)
            state.observe_queued(computed if runs.batch else 0)
            holding.hold(kept := holding.held + sum(map(memory_of, outputs)))
            holding.work(needed)
            body = exchange.encode(outputs)
            if holding.working or len(body) > kept:
                holding.hold(len(body))
        else:
            body, kept = exchange.encode(outputs), size

        # All that is done before and between the runs counts as decoding, tokenising included.
        decoding += ran - started - queued - computed
        encoding = time.perf_counter_ns() - ran
        rows = exchange.count_rows(target)
        state.counters.succeeded(decoding, queued, computed, encoding, rows, runs.batch)
        if call.size is not None:
            # What an inline pipeline spends between its steps is also the loop's time.
            waited = queued if served.is_pipeline and not holding else 0
            state.inline.observe(size, kind, decoding + waited + computed + encoding)
        if call.route.shadow and exchange.runs_model and call.route.is_shadowed(served):
            self._shadows.offer(Answered(call.route, exchange, outputs, computed), kept)
        self._key_cells[call.caller.counter_id][ANSWERED] += 1
        if trace:
            trace.answered(served, ran, ran + encoding, rows)
        return Answer(served, exchange, outputs, body)

    def _fail(
        self,
        cause: Exception,
        caller: Caller | None,
        served: ServedVersion | None,
        request_id: str,
        trace: Trace | None,
        nanoseconds: int = 0,
    ) -> Failure:
        error = as_server_error(cause).detach()
        if isinstance(error, NoRoom):  # Callers have filled the memory, and not this version.
            served = None
        if isinstance(error, WrongInputs | WrongTask) and served and served.tasks:
            error.adding(served.target.purpose)
        row = self._counters.row_of(served.counter_id if served else NO_SESSION)
        row.failed(error.status, nanoseconds)
        is_limited = isinstance(error, RateLimited)
        if caller:
            column = KeyColumn.LIMITED if is_limited else KeyColumn.FAILED
            self._key_cells[caller.counter_id][column] += 1
        if served and not is_limited:  # One key's flood must not push out the version's errors.
            self._status.note(served.counter_id, error.status, error.without_values, request_id)
        if trace:
            trace.failed(served, error)
        return Failure(served, error)
