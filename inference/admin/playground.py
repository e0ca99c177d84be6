"""Runs a request from a version's page, and keeps it as an example. Replies are HTML pieces."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from inference.admin.base import actor, sentence
from inference.engine.element_types import BY_DTYPE
from inference.errors import BadRequest, ServerError
from inference.operations.examples import next_name, save_example, usual_rule
from inference.serving.access_log import request_id
from inference.serving.process import current
from inference.wire.json_out import dumps
from inference.wire.sessions import SessionsExchange
from inference.wording import shorten
from models_app.models import Check, Version

MOST_VALUES_SHOWN = 200
TOP = 5


class Watched(SessionsExchange):
    """Keeps the outputs that it encodes."""

    def encode(self, outputs: Sequence[Any]) -> bytes:
        self.outputs = outputs
        return super().encode(outputs)


def run(request: HttpRequest, version: Version) -> HttpResponse:
    process, body, served = current(), request.read(), None
    started = time.perf_counter()
    try:
        route = process.catalogue().route(version.model.name, version.label, actor(request))
        served = route.main
        exchange, reply = process.answer(route, served, len(body), Watched, body)
    except ServerError as error:
        process.note_failure(served, error, request_id(), time.perf_counter() - started)
        return _refusal(request, error)
    seconds = time.perf_counter() - started
    outputs = [
        {
            "name": name,
            **_summary(value, served.labels(name)),
        }
        for name, value in zip(exchange.output_names, exchange.outputs, strict=True)
    ]
    context = {"outputs": outputs, "seconds": seconds, "size": len(reply)}
    context |= {"checks": Check.choices, "check": usual_rule(exchange.outputs)}
    return render(request, "admin/ortsite/answer.html", context)


def keep(request: HttpRequest, version: Version) -> HttpResponse:
    given = request.GET
    try:
        inputs, tolerance = request.read().decode(), float(given.get("tolerance") or 1e-3)
    except ValueError:
        return _refusal(request, BadRequest("the tolerance must be a number"))
    try:
        chosen = given.getlist("output"), given.get("check"), tolerance
        example, _ = save_example(
            actor(request), version, next_name(version), inputs, *chosen, replace=False
        )
    except ServerError as error:
        return _refusal(request, error)
    return render(request, "admin/ortsite/notice.html", {"example": example})


def _refusal(request: HttpRequest, error: ServerError) -> HttpResponse:
    return render(request, "admin/ortsite/notice.html", {"error": sentence(error)})


def _summary(value: Any, labels: Sequence[str]) -> dict[str, Any]:
    if not isinstance(value, np.ndarray):
        items = value[:20] if isinstance(value, list) else value
        return {
            "kind": f"{len(value)} items" if value is not None else "absent",
            "text": shorten(dumps(items).decode(), 2000),
        }
    element = BY_DTYPE[value.dtype]
    summary: dict[str, Any] = {"kind": f"{element.name}{list(value.shape)}"}
    if value.size <= MOST_VALUES_SHOWN and max(value.shape, default=0) <= MOST_VALUES_SHOWN:
        return summary | {
            "text": shorten(
                dumps(value).decode().replace(",", ", ")
                if element.kind != "string"
                else dumps(value).decode(),
                4000,
            )
        }
    summary["text"] = shorten(dumps(value.ravel()[:12]).decode(), 2000).removesuffix("]") + ", ...]"
    if element.kind in ("float", "integer") and value.size:
        numbers = value.astype(np.float64)
        with np.errstate(all="ignore"):
            summary["figures"] = (
                f"{value.size:,} values: lowest {numbers.min():.4g}, "
                f"mean {numbers.mean():.4g}, highest {numbers.max():.4g}."
            )
        if value.ndim == 2:
            best = np.argsort(-numbers[0], kind="stable")[:TOP].tolist()
            named = (
                f"{labels[at] if at < len(labels) else f'[{at}]'} {numbers[0, at]:.4g}"
                for at in best
            )
            summary["figures"] += f" Highest in the first row: {', '.join(named)}."
    return summary
