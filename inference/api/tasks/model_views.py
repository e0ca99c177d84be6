"""How the tasks' routes name a model: under /models/NAME, or in the body."""

from collections.abc import Mapping

from inference.api.http.inference_view import InferenceView
from inference.api.http.messages import ApiRequest
from inference.api.http.views import INFER, ApiView
from inference.catalogue.catalogue import Catalogue
from inference.codecs.exchange import Exchange
from inference.serving.call import Address


def split_name(name: str) -> tuple[str, str | None]:
    """Returns the model and the version of NAME:VERSION. NAME alone has None for its version."""
    model, _, version = name.partition(":")
    return model, version or None


class ModelView(ApiView):
    """Its path's `model` may have a version, which becomes an argument of its own."""

    def __init__(
        self, request: ApiRequest | None = None, arguments: Mapping[str, str] = {}
    ) -> None:
        model, version = split_name(arguments.get("model", ""))
        super().__init__(request, {"model": model, **({"version": version} if version else {})})


class ModelInference(ModelView, InferenceView[Exchange]):
    def address(self, catalogue: Catalogue) -> Address:
        """A text's size does not say what it will cost, so the call is never inline."""
        caller, model, version, _ = super().address(catalogue)
        return caller, model, version, None

    def receive(self) -> int:
        self._received = self.request.body()
        return len(self._received)


class NamedInBody(InferenceView[Exchange]):
    """Its body has the field `model`, as OpenAI's and Cohere's do. `_received` has the fields."""

    def address(self, catalogue: Catalogue) -> Address:
        caller = self.authenticate(catalogue)
        caller.require(INFER)  # A stranger's body is not read.
        self._size = self.request.left or 0
        self._received = self.body()
        return caller, *split_name(self._received["model"]), None

    def receive(self) -> int:
        return self._size
