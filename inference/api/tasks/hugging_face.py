"""Hugging Face's inference API, in which the model decides what a request means."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import orjson

from inference.api.http.messages import check_size
from inference.api.tasks import files, tei
from inference.api.tasks.model_views import ModelInference
from inference.codecs.exchange import Exchange, Target
from inference.codecs.json.budget import parse_settings
from inference.errors import BadRequest, WrongTask
from inference.schema.option_kinds import AnyJson, Body, Group
from inference.system import memory
from inference.tasks.table import TASKS, main_task
from inference.tasks.task import PROBLEM, Task
from inference.tasks.text.heads.rerank import RERANK
from inference.tasks.text.requests import LARGEST_BODY
from inference.wording import quote

BARE_TEXT = re.compile(rb"[\w/]")  # starts base64, a data URL or an address, and no JSON object
WITHOUT_EFFECT = ("options", "encoding_format")


def _parameters_of(*tasks: Task) -> Group:
    fields = {name: kind for task in tasks for name, kind in task.parameters.fields.items()}
    return Group("Each task takes some of these.", fields)


EVERY_PARAMETER = _parameters_of(*TASKS.values())
REQUEST = Body(
    fields={
        "inputs": AnyJson("A text, an image as base64, or an array of them."),
        "parameters": AnyJson(described_by=EVERY_PARAMETER.schema()),
    },
    required=("inputs",),
    takes_others=True,  # They are parameters too, as feature extraction's clients send them.
    example={"inputs": "A sentence."},
    largest=None,
)


class RunTask(ModelInference):
    bodies = {"POST": REQUEST}
    parameters = {"POST": EVERY_PARAMETER}

    def decode(self, target: Target) -> Exchange:
        body, is_image = self._take_received(), self._content_type().startswith("image/")
        has_files = body[:1] != b"{" and (is_image or files.has_files(body))
        task = main_task(target.task_settings, has_files)
        if task is None:
            raise _no_task(target)
        try:
            if has_files:
                return self._decode_files(target, task, body)
            if task.file_input and BARE_TEXT.match(body):
                with memory.working(4 * len(body)):
                    return task.decode_call(target, body.decode("latin-1"), _typed(self._query()))
            return self._decode_json(target, task, body)
        except BadRequest as error:  # The caller may have taken the model for another kind.
            raise error.adding(target.purpose) from None

    def _content_type(self) -> str:
        return str(self.request.META.get("CONTENT_TYPE", ""))

    def _decode_files(self, target: Target, task: Task, body: bytes) -> Exchange:
        if not task.file_input:
            raise WrongTask(f"{target.model}/{target.version} does not take files")
        given, inputs = self._query(), [body]
        if body[:2] == b"--":
            with memory.working(2 * len(body)):
                limits = task.file_input.most, task.noun, task.parameters
                inputs = [file for _, file in files.read_form(self.request, body, *limits, given)]
        return task.decode_call(target, inputs if len(inputs) > 1 else inputs[0], _typed(given))

    def _decode_json(self, target: Target, task: Task, body: bytes) -> Exchange:
        if not task.file_input:
            check_size(len(body), LARGEST_BODY)
        sent, query = parse_settings(body), _typed(self._query())
        if task is RERANK and "query" in sent:  # text-embeddings-inference takes this at its root.
            return tei.RERANK.decode(target, _merged(sent, query))
        sent = REQUEST.clean(sent, "the body")
        inputs, nested = sent.pop("inputs"), sent.pop("parameters", {})
        ignored = [name for name in WITHOUT_EFFECT if sent.pop(name, None) is not None]
        nested = Group(takes_others=True).clean(nested, "parameters")
        exchange = task.decode_call(target, inputs, _merged(nested, sent, query))
        exchange.ignored = [*exchange.ignored, *ignored]
        return exchange

    def _query(self) -> dict[str, str]:
        """Leaves out the names that no task knows, which are reported as ignored."""
        given = self.request.query() if self.request.META.get("QUERY_STRING") else {}
        return {name: text for name, text in given.items() if name in EVERY_PARAMETER.fields}


def _no_task(target: Target) -> WrongTask:
    stored = target.task_settings
    tried = [name for name in stored if name in TASKS]
    reasons = [f"It takes no {TASKS[name].noun}: {stored[name][PROBLEM]}" for name in tried]
    refusal = f"{target.model}/{target.version} takes neither text nor images"
    return WrongTask(". ".join([refusal, *reasons])).adding(target.purpose)


def _typed(texts: Mapping[str, str]) -> dict[str, Any]:
    """A query's or a form's values are text, which is read as JSON where it can be."""
    values: dict[str, Any] = dict(texts)
    for name, text in texts.items():
        with suppress(orjson.JSONDecodeError):
            values[name] = orjson.loads(text)
    return values


def _merged(*sources: Mapping[str, Any]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for source in sources:
        for name, value in source.items():
            if value is None:
                continue
            if name in merged and merged[name] != value:
                raise BadRequest(f"{quote(name)} is given more than once, with different values")
            merged[name] = value
    return merged
