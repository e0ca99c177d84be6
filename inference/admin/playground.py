"""Runs a request from a version's page, and keeps it as an example. Replies are HTML pieces."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from inference.admin.base import actor, sentence
from inference.catalogue.catalogue import Route
from inference.codecs.json.writer import dumps
from inference.codecs.sessions import SessionsExchange
from inference.errors import BadRequest, ServerError
from inference.lifecycle.worker_context import current
from inference.monitoring.access_log import request_id
from inference.operations.examples import next_name, save_example, usual_rule
from inference.schema.element_types import BY_DTYPE
from inference.tasks.image.exchange import Images
from inference.tasks.table import IMAGE, TEXT
from inference.tasks.text.embeddings import Embeddings
from inference.wording import shorten
from models_app.models import DEFAULT_TOLERANCE, Check, Version

MOST_VALUES_SHOWN = 200
TOP = 5

# The outputs to show, the reply that a client would get, and more for the template.
Answer = tuple[dict[str, Any], bytes, dict[str, Any]]


class Watched(SessionsExchange):
    """Keeps the outputs that it encodes."""

    def encode(self, outputs: Sequence[Any]) -> bytes:
        self.outputs = outputs
        return super().encode(outputs)


def run(request: HttpRequest, version: Version) -> HttpResponse:
    process, body, served = current(), request.read(), None
    answer = {TEXT: _embed, IMAGE: _classify}.get(request.GET.get("as", ""), _run_tensors)
    started = time.perf_counter()
    try:
        route = process.catalogue().route(version.model.name, version.label, actor(request))
        served = route.main
        outputs, reply, more = answer(route, body)
    except ServerError as error:
        process.note_failure(served, error, request_id(), time.perf_counter() - started)
        return _refusal(request, error)
    context = {"seconds": time.perf_counter() - started, "size": len(reply), **more}
    context["outputs"] = [
        {"name": name, **_summary(value, served.labels(name))} for name, value in outputs.items()
    ]
    return render(request, "admin/ortsite/answer.html", context)


def _run_tensors(route: Route, body: bytes) -> Answer:
    exchange, reply = current().answer(route, route.main, len(body), Watched, body)
    outputs = dict(zip(exchange.output_names, exchange.outputs, strict=True))
    return outputs, reply, {"checks": Check.choices, "check": usual_rule(exchange.outputs)}


def _embed(route: Route, body: bytes) -> Answer:
    adapt = partial(Embeddings, request={"input": [body.decode(errors="replace")]})
    _, outputs, reply = current().answer_adapted(route, route.main, len(body), TEXT, adapt)
    return {"embedding": outputs[0][0]}, reply, {}


def _classify(route: Route, body: bytes) -> Answer:
    top = TOP if route.main.adapter_settings(IMAGE)["output"] else None
    adapt = partial(Images, files=[body], top=top, pixel_limit=settings.IMAGE_PIXEL_LIMIT)
    images, outputs, reply = current().answer_adapted(route, route.main, len(body), IMAGE, adapt)
    if top:
        return {}, reply, {"predictions": images.predictions(outputs[0])[0]}
    return dict(zip(images.output_names, outputs, strict=True)), reply, {}


def keep(request: HttpRequest, version: Version) -> HttpResponse:
    given = request.GET
    try:
        inputs = request.read().decode()
        tolerance = float(given.get("tolerance") or DEFAULT_TOLERANCE)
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
        if value.ndim == 2 and not np.isnan(numbers[0]).any():
            best = np.argsort(-numbers[0], kind="stable")[:TOP].tolist()
            named = (
                f"{labels[at] if at < len(labels) else f'[{at}]'} {numbers[0, at]:.4g}"
                for at in best
            )
            summary["figures"] += f" Highest in the first row: {', '.join(named)}."
    return summary
