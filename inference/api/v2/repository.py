"""Triton's model repository extension."""

import base64
from collections.abc import Iterable
from typing import Any

from inference.api.http.ignored import report_ignored
from inference.api.http.messages import ApiRequest, Reply, json_reply
from inference.api.http.views import READ, ApiView
from inference.codecs.json.plain import parse_strict_object
from inference.errors import BadRequest, LoadFailed, NotFound
from inference.operations.ingest import triton_config
from inference.operations.triton_repository import known_versions, load_model, unload_model
from inference.schema.option_kinds import Flag, refusal
from inference.wording import quote

FILE_PREFIX = "file:"


class Index(ApiView):
    scopes = {"POST": READ}

    def post(self, request: ApiRequest) -> Reply:
        sent = request.settings(optional=True)
        only_ready = Flag().clean(sent.pop("ready", False), "ready")
        reasons = {} if only_ready else dict.fromkeys(known_versions(), "unloaded")
        for served in request.catalogue.sessions:
            reasons[served.model, served.version] = request.process.load_failure(served)
        reply = json_reply(
            [
                {
                    "name": name,
                    "version": label,
                    "state": "UNAVAILABLE" if reason else "READY",
                    "reason": reason,
                }
                for (name, label), reason in sorted(reasons.items())
                if request.user.may_use(name) and not (only_ready and reason)
            ]
        )
        return report_ignored(reply, sent)


class Load(ApiView):
    def post(self, request: ApiRequest, model: str) -> Reply:
        body = request.body()
        sent = parse_strict_object(body) if body.strip() else {}
        parameters = _take_parameters(sent)
        config = parameters.pop("config", None)
        if not isinstance(config, str | None):
            raise refusal("parameters.config", "a string that holds JSON", config)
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
        unused = [name for name in parameters if not name.startswith(FILE_PREFIX)]
        if config:
            unused += [f"config.{name}" for name in triton_config.ignored_in_json(config)]
        return _done(sent, unused)


class Unload(ApiView):
    def post(self, request: ApiRequest, model: str) -> Reply:
        sent = request.settings(optional=True)
        parameters = _take_parameters(sent)
        unload_model(request.user, model)
        # Triton's clients always send this one, and no model here has dependents.
        return _done(sent, [name for name in parameters if name != "unload_dependents"])


def _take_parameters(sent: dict[str, Any]) -> dict[str, Any]:
    parameters = sent.pop("parameters", None) or {}
    if not isinstance(parameters, dict):
        raise refusal("parameters", "an object", parameters)
    return parameters


def _done(unused_fields: Iterable[str], unused_parameters: Iterable[str]) -> Reply:
    names = [*unused_fields, *(f"parameters.{name}" for name in unused_parameters)]
    return report_ignored(json_reply({}), names)


def _decode(name: str, content: Any) -> bytes:
    try:
        return base64.b64decode(content)
    except (TypeError, ValueError):
        raise BadRequest(f"parameters, {quote(name)}: expected a file in base64") from None
