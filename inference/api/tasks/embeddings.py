"""OpenAI's embeddings API."""

import sys

from inference.api.http.inference_view import InferenceView
from inference.api.http.messages import ApiRequest, Reply, error_reply, json_reply
from inference.api.http.views import INFER, READ, ApiView
from inference.catalogue.catalogue import Catalogue
from inference.catalogue.served_version import ServedVersion
from inference.codecs.exchange import Target
from inference.errors import ServerError
from inference.serving.call import Address
from inference.tasks.text.embeddings import REQUEST, Embeddings
from inference.tasks.text.task import TEXT


def _split(name: str) -> tuple[str, str | None]:
    model, _, version = name.partition(":")
    return model, version or None


def _describe(name: str, served: ServedVersion) -> dict[str, object]:
    created = int(served.created_at.timestamp())
    return {"id": name, "object": "model", "created": created, "owned_by": "ortsite"}


class OpenAiView(ApiView):
    def reply_to_error(self, error: ServerError) -> Reply:
        """OpenAI's clients show a message only if it has this form."""
        nested = {"message": error.message, "type": error.error_type}
        return error_reply(error, {"error": nested, "error_type": error.error_type})


class Embed(OpenAiView, InferenceView[Embeddings]):
    bodies = {"POST": REQUEST}

    def address(self, catalogue: Catalogue) -> Address:
        caller = self.authenticate(catalogue)
        caller.require(INFER)  # The model is named in the body, and a stranger's is not read.
        self._received = self.body()
        return caller, *_split(self._received["model"]), None

    def receive(self) -> int:
        return sum(map(sys.getsizeof, self._received["input"]))

    def decode(self, target: Target) -> Embeddings:
        return TEXT.decode(target, self._received)


class TextModels(OpenAiView):
    def get(self, request: ApiRequest) -> Reply:
        named = {
            f"{model}:{version}" if version else model: route.main
            for (model, version), route in request.catalogue.routes.items()
            if request.user.may_use(model) and TEXT in route.main.tasks
        }
        listed = [_describe(name, named[name]) for name in sorted(named)]
        return json_reply({"object": "list", "data": listed})


class TextModel(OpenAiView):
    def get(self, request: ApiRequest, name: str) -> Reply:
        model, version = _split(name)
        request.user.require(READ, model)
        served = request.catalogue.resolve(model, version, request.user)
        TEXT.settings_of(served.target)  # This says why, if it takes no text.
        return json_reply(_describe(name, served))
