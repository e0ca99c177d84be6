"""Triton's model repository extension."""

import base64
from collections.abc import Iterable
from typing import Any

from inference.api.http.ignored import report_ignored
from inference.api.http.lists import long_list
from inference.api.http.messages import ApiRequest, Reply, json_reply
from inference.api.http.views import READ, ApiView
from inference.errors import BadRequest, LoadFailed, NotFound
from inference.operations.ingest import triton_config
from inference.operations.triton_repository import known_versions, load_model, unload_model
from inference.schema.option_kinds import AnyJson, Body, Flag, Group, Option, String
from inference.system.pacing import paced
from inference.wording import quote

FILE_PREFIX = "file:"


def _body(largest: int | None = Body.largest, **fields: Option) -> Body:
    return Body(fields=fields, takes_others=True, may_be_empty=True, largest=largest)


class Parameters(Group):
    def clean(self, value: Any, where: str) -> dict[str, Any]:
        return super().clean(value or {}, where)  # PHP and Lua write an empty object as [].


LOAD_PARAMETERS = Parameters(
    "Each `file:VERSION/NAME` is a file in base64.",
    {"config": String("Triton's config, as JSON in a string.")},
    takes_others=True,
)
UNLOAD_PARAMETERS = Parameters(
    fields={"unload_dependents": AnyJson("Triton's clients send it. No model has dependents.")},
    takes_others=True,
)
INDEX = _body(ready=Flag("List only those that are ready."))
LOAD = _body(largest=None, parameters=LOAD_PARAMETERS)
UNLOAD = _body(parameters=UNLOAD_PARAMETERS)


class Index(ApiView):
    scopes = {"POST": READ}
    bodies = {"POST": INDEX}

    def post(self, request: ApiRequest) -> Reply:
        sent = self.body()
        only_ready = sent.get("ready", False)
        reasons = {} if only_ready else dict.fromkeys(known_versions(), "unloaded")
        for served in paced(request.catalogue.sessions):
            reasons[served.model, served.label] = request.worker.plane.why_unavailable(served)
        listed = long_list(
            {
                "name": name,
                "version": label,
                "state": "UNAVAILABLE" if reason else "READY",
                "reason": reason,
            }
            for (name, label), reason in sorted(reasons.items())
            if request.user.may_use(name) and not (only_ready and reason)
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
        try:
            load_model(request.user, model, config, files)
        except (LoadFailed, NotFound) as error:
            # Triton's clients look for these words.
            raise type(error)(f"failed to load {quote(model)}: {error}") from None
        others = LOAD_PARAMETERS.others(parameters)
        unused = [name for name in others if not name.startswith(FILE_PREFIX)]
        if config:
            unused += [f"config.{name}" for name in triton_config.ignored_in_json(config)]
        return _done(LOAD.others(sent), unused)


class Unload(ApiView):
    bodies = {"POST": UNLOAD}

    def post(self, request: ApiRequest, model: str) -> Reply:
        sent = self.body()
        unload_model(request.user, model)
        return _done(UNLOAD.others(sent), UNLOAD_PARAMETERS.others(sent.get("parameters", {})))


def _done(unused_fields: Iterable[str], unused_parameters: Iterable[str]) -> Reply:
    names = [*unused_fields, *(f"parameters.{name}" for name in unused_parameters)]
    return report_ignored(json_reply({}), names)


def _decode(name: str, content: Any) -> bytes:
    try:
        return base64.b64decode(content)
    except TypeError, ValueError:
        raise BadRequest(f"parameters, {quote(name)}: expected a file in base64") from None
