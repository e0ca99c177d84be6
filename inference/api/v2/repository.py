"""Triton's model repository extension."""

import base64
from collections.abc import Iterable
from typing import Any

from inference.api.http.ignored import report_ignored
from inference.api.http.lists import long_list
from inference.api.http.messages import ApiRequest, Reply, json_reply
from inference.api.http.views import READ, ApiView
from inference.api.v2 import repository_calls
from inference.errors import BadRequest
from inference.schema.option_kinds import Body, Flag, Group, Option, String
from inference.wording import quote

FILE_PREFIX = "file:"


def _body(example: dict[str, object], largest: int | None = Body.largest, **fields: Option) -> Body:
    return Body(
        fields=fields, example=example, takes_others=True, may_be_empty=True, largest=largest
    )


class Parameters(Group):
    def clean(self, value: Any, where: str) -> dict[str, Any]:
        return super().clean(value or {}, where)  # PHP and Lua write an empty object as [].


LOAD_PARAMETERS = Parameters(
    "Each `file:VERSION/NAME` is a file in base64.",
    {"config": String("Triton's config, as JSON in a string.")},
    takes_others=True,
)
UNLOAD_PARAMETERS = Parameters(
    fields={"unload_dependents": Flag("Also unload an ensemble's steps, unless others need them.")},
    takes_others=True,
)
INDEX = _body({"ready": True}, ready=Flag("List only those that are ready."))
LOAD = _body({"parameters": {}}, largest=None, parameters=LOAD_PARAMETERS)
UNLOAD = _body({"parameters": {"unload_dependents": False}}, parameters=UNLOAD_PARAMETERS)


class Index(ApiView):
    scopes = {"POST": READ}
    bodies = {"POST": INDEX}

    def post(self, request: ApiRequest) -> Reply:
        sent = self.body()
        plane, only_ready = request.worker.plane, sent.get("ready", False)
        listed = long_list(
            repository_calls.index(request.user, request.catalogue, plane, only_ready)
        )
        return report_ignored(json_reply(listed), INDEX.others(sent))


class Load(ApiView):
    bodies = {"POST": LOAD}

    def post(self, request: ApiRequest, model: str) -> Reply:
        sent = self.body()
        parameters = sent.get("parameters", {})
        config = parameters.get("config")
        files = {
            name.removeprefix(FILE_PREFIX): _decode(name, content)
            for name, content in parameters.items()
            if name.startswith(FILE_PREFIX)
        }
        in_config = repository_calls.load(request.user, model, config, files)
        others = LOAD_PARAMETERS.others(parameters)
        unused = [*(name for name in others if not name.startswith(FILE_PREFIX)), *in_config]
        return _done(LOAD.others(sent), unused)


class Unload(ApiView):
    bodies = {"POST": UNLOAD}

    def post(self, request: ApiRequest, model: str) -> Reply:
        sent = self.body()
        parameters = sent.get("parameters", {})
        repository_calls.unload(request.user, model, parameters.get("unload_dependents", False))
        return _done(UNLOAD.others(sent), UNLOAD_PARAMETERS.others(parameters))


def _done(unused_fields: Iterable[str], unused_parameters: Iterable[str]) -> Reply:
    names = [*unused_fields, *(f"parameters.{name}" for name in unused_parameters)]
    return report_ignored(json_reply({}), names)


def _decode(name: str, content: Any) -> bytes:
    try:
        return base64.b64decode(content)
    except TypeError, ValueError:
        raise BadRequest(f"parameters, {quote(name)}: expected a file in base64") from None
