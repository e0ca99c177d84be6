"""OpenAI's embeddings API."""

from functools import partial
from typing import Any

from inference.api.http.ignored import report_ignored
from inference.api.http.messages import ApiRequest, Reply, json_reply, read_fields
from inference.api.http.views import ApiView, InferenceView
from inference.catalogue.served_version import ServedVersion
from inference.errors import ServerError
from inference.tasks.table import TEXT
from inference.tasks.text.embeddings import LARGEST_BODY, REQUEST, Embeddings
from models_app.models import Scope


def _split(name: str) -> tuple[str, str | None]:
    model, _, version = name.partition(":")
    return model, version or None


def _describe(name: str, served: ServedVersion) -> dict[str, Any]:
    created = int(served.created_at.timestamp())
    return {"id": name, "object": "model", "created": created, "owned_by": "ortsite"}


class OpenAiView(ApiView):
    def error_json(self, error: ServerError) -> Any:
        """OpenAI's clients show a message only if it has this form."""
        ours = error.as_json()
        return ours | {"error": {"message": ours["error"], "type": ours["error_type"]}}


class Embed(OpenAiView, InferenceView):
    @staticmethod
    def answers_at_once(environ: dict[str, Any], **arguments: str) -> bool:
        return False

    def post(self, request: ApiRequest) -> Reply:
        fields = read_fields(request, REQUEST, "model", "input", limit=LARGEST_BODY)
        model, version = _split(fields["model"])
        request.user.require(Scope.INFER, model)
        route, served = request.choose(model, version)
        size, adapt = sum(map(len, fields["input"])), partial(Embeddings, request=fields)
        reply = Reply(request.process.answer_adapted(route, served, size, TEXT, adapt)[2])
        return report_ignored(reply, fields.keys() & {"user"})


class TextModels(OpenAiView):
    def get(self, request: ApiRequest) -> Reply:
        named = {
            f"{model}:{version}" if version else model: route.main
            for (model, version), route in request.catalogue.routes.items()
            if request.user.may_use(model) and route.main.takes(TEXT)
        }
        listed = [_describe(name, named[name]) for name in sorted(named)]
        return json_reply({"object": "list", "data": listed})


class TextModel(OpenAiView):
    def get(self, request: ApiRequest, name: str) -> Reply:
        model, version = _split(name)
        request.user.require(Scope.READ, model)
        served = request.catalogue.resolve(model, version, request.user)
        served.adapter_settings(TEXT)
        return json_reply(_describe(name, served))
