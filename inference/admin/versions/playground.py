"""Runs a request from a version's page, and keeps it as an example. Replies are HTML pieces."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from inference.admin.base import actor, sentence
from inference.admin.editing.submissions import Submission, current_state, hidden_field
from inference.admin.versions import previews
from inference.catalogue.callers import Caller
from inference.catalogue.catalogue import Catalogue
from inference.codecs.exchange import Target
from inference.codecs.json.writer import dumps
from inference.codecs.sessions import SessionsExchange
from inference.errors import BadRequest, Conflict, PreconditionFailed, ServerError
from inference.lifecycle.startup import current_worker
from inference.monitoring.access_log import request_id
from inference.operations.checks.evaluating import target_of
from inference.operations.examples import next_name, save_example, usual_rule
from inference.operations.preconditions import Repeated
from inference.operations.states import answer_state
from inference.schema.element_types import BY_DTYPE
from inference.serving.call import Address, Failure
from inference.tasks.stored_requests import StoredRequest
from inference.tasks.table import TASKS
from inference.tasks.task import Preview, Task, TaskExchange
from inference.wording import shorten
from models_app.models import DEFAULT_TOLERANCE, Check, Version

MOST_VALUES_SHOWN = 200
TOP = 5
TASK_CHECKS = [
    (Check.TOLERANCE, "The same answer, with numbers within the tolerance"),
    (Check.LABEL, "The same labels, whatever their scores"),
    (Check.EXACT, Check.EXACT.label),
]


@dataclass(frozen=True)
class ReadRequest:
    """With a `decode`, it is an InferenceRequest whose body has been read."""

    caller: Caller
    version: Version
    body: bytes

    def address(self, catalogue: Catalogue) -> Address:
        return self.caller, self.version.model.name, self.version.label, None

    def is_gone(self) -> bool:
        return False

    def receive(self) -> int:
        return len(self.body)


@dataclass(frozen=True)
class PlaygroundRequest(ReadRequest):
    task: Task | None  # None for tensors or a row

    def decode(self, target: Target) -> TaskExchange | SessionsExchange:
        if self.task:
            return self.task.try_out(target, self.body)
        return SessionsExchange(target.signature, self.body, target.table)


def run(request: HttpRequest, version: Version) -> HttpResponse:
    task = TASKS.get(request.GET.get("as", ""))
    sent = PlaygroundRequest(actor(request), version, request.read(), task)
    plane, started = current_worker().plane, time.perf_counter()
    answer = plane.answer(plane.open(sent, request_id()), sent)
    if isinstance(answer, Failure):
        return _refusal(request, answer.error)
    context: dict[str, object] = {
        "seconds": time.perf_counter() - started,
        "size": len(answer.body),
        "shown": hidden_field(answer_state(version)),
    }
    if isinstance(answer.exchange, TaskExchange):
        preview = answer.exchange.preview(answer.outputs)
        checks = [each for each in TASK_CHECKS if each[0] != Check.LABEL or not preview.outputs]
        context |= {"task": task, "checks": checks, "check": Check.TOLERANCE}
    else:
        preview = Preview(dict(zip(answer.exchange.output_names, answer.outputs, strict=True)))
        context |= {"checks": Check.choices, "check": usual_rule(answer.outputs)}
    context |= previews.context(preview)
    context["outputs"] = [
        {"name": name, **_summary(value, answer.version.target.labels(name))}
        for name, value in preview.outputs.items()
    ]
    return render(request, "admin/ortsite/answer.html", context)


def keep(request: HttpRequest, version: Version) -> HttpResponse:
    given, task, body = request.GET, TASKS.get(request.GET.get("as", "")), request.read()
    try:
        tolerance = float(given.get("tolerance") or DEFAULT_TOLERANCE)
    except ValueError:
        return _refusal(request, BadRequest("the tolerance must be a number"))
    try:
        if task:
            stored = StoredRequest.for_task(
                task, *task.playground_request(target_of(version), body)
            )
        else:
            stored = StoredRequest("", body.decode(errors="surrogateescape"))
        chosen = None if task else given.getlist("output"), given.get("check"), tolerance
        example, _ = Submission(request).perform(
            lambda: save_example(
                actor(request), version, next_name(version), stored, *chosen, replace=False
            ),
            lambda: current_state(version, answer_state),
        )
    except Repeated as repeat:
        return _refusal(request, Conflict(str(repeat)))
    except PreconditionFailed as error:
        return _refusal(request, Conflict(f"{error.message} Run it again."))
    except ServerError as error:
        return _refusal(request, error)
    return render(request, "admin/ortsite/notice.html", {"example": example})


def _refusal(request: HttpRequest, error: ServerError) -> HttpResponse:
    return render(request, "admin/ortsite/notice.html", {"error": sentence(error)})


def _summary(value: Any, labels: Sequence[str]) -> dict[str, str]:
    if not isinstance(value, np.ndarray):
        items = value[:20] if isinstance(value, list) else value
        return {
            "kind": f"{len(value)} items" if value is not None else "absent",
            "text": shorten(dumps(items).decode(), 2000),
        }
    element = BY_DTYPE[value.dtype]
    summary: dict[str, str] = {"kind": f"{element.name}{list(value.shape)}"}
    if value.size <= MOST_VALUES_SHOWN and max(value.shape, default=0) <= MOST_VALUES_SHOWN:
        text = dumps(value).decode()
        spaced = text if element.kind == "string" else text.replace(",", ", ")
        return summary | {"text": shorten(spaced, 4000)}
    summary["text"] = shorten(dumps(value.ravel()[:12]).decode(), 2000).removesuffix("]") + ", ...]"
    if element.kind in ("float", "integer") and value.size:
        numbers = value.astype(np.float64)
        with np.errstate(all="ignore"):
            summary["figures"] = (
                f"{value.size:,} values: lowest {numbers.min():.4g}, "
                f"mean {numbers.mean():.4g}, highest {numbers.max():.4g}."
            )
        if value.ndim == 2 and not np.isnan(numbers[0]).any():
            best = np.argsort(-numbers[0], kind="stable")[:TOP].tolist()
            named = (
                f"{labels[at] if at < len(labels) else f'[{at}]'} {numbers[0, at]:.4g}"
                for at in best
            )
            summary["figures"] += f" Highest in the first row: {', '.join(named)}."
    return summary
