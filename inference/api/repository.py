"""Triton's model repository extension."""

import base64
from typing import Any

from inference.api.base import READ, ApiView
from inference.api.messages import ApiRequest, Reply, json_reply
from inference.engine.option_kinds import Flag, refusal
from inference.errors import BadRequest, LoadFailed, NotFound
from inference.operations.repository import known_versions, load_model, unload_model
from inference.wire.plain_json import parse_strict_object
from inference.wording import quote

FILE_PREFIX = "file:"


class Index(ApiView):
    scopes = {"POST": READ}

    def post(self, request: ApiRequest) -> Reply:
        only_ready = Flag().clean(request.settings(optional=True).get("ready", False), "ready")
        reasons = {} if only_ready else dict.fromkeys(known_versions(), "unloaded")
        for served in request.catalogue.sessions:
            reasons[served.model, served.version] = request.process.load_failure(served)
        return json_reply(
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


class Load(ApiView):
    def post(self, request: ApiRequest, model: str) -> Reply:
        body = request.body()
        parameters = (parse_strict_object(body) if body.strip() else {}).get("parameters") or {}
        if not isinstance(parameters, dict):
            raise refusal("parameters", "an object", parameters)
        config = parameters.get("config")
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
        return json_reply({})


class Unload(ApiView):
    def post(self, request: ApiRequest, model: str) -> Reply:
        unload_model(request.user, model)
        return json_reply({})


def _decode(name: str, content: Any) -> bytes:
    try:
        return base64.b64decode(content)
    except (TypeError, ValueError):
        raise BadRequest(f"parameters, {quote(name)}: expected a file in base64") from None
