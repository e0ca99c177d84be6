"""text-embeddings-inference's routes, with its statuses and its form of an error."""

from collections.abc import Mapping
from typing import Any, ClassVar

from django.conf import settings

from inference import VERSION
from inference.api.http.messages import (
    PLAIN_TEXT,
    ApiRequest,
    Reply,
    check_size,
    error_reply,
    json_reply,
)
from inference.api.http.views import INFER, READ, PublicView
from inference.api.tasks import tei
from inference.api.tasks.model_views import ModelInference, ModelView
from inference.catalogue.catalogue import Catalogue
from inference.codecs.exchange import Exchange, Target
from inference.codecs.json.budget import parse_settings
from inference.errors import (
    BadRequest,
    EmptyInput,
    Forbidden,
    LoadFailed,
    Overloaded,
    RateLimited,
    ServerError,
    TooLarge,
    Unavailable,
    WrongTask,
)
from inference.serving.call import Address
from inference.tasks.task import Task
from inference.tasks.text.embedding.task import TEXT
from inference.tasks.text.heads.rerank import RERANK
from inference.tasks.text.requests import LARGEST_BODY, MOST_TEXTS
from inference.tasks.text.tokens import CPU_TOKENS_A_RUN


class NotJson(BadRequest):
    """The body cannot be parsed."""


# The status and the `error_type` there, for the first class that fits. It has no word for others.
ERRORS: Mapping[type[ServerError], tuple[int, str]] = {
    NotJson: (400, "Validation"),
    EmptyInput: (400, "Empty"),
    WrongTask: (424, "Backend"),
    LoadFailed: (424, "Backend"),
    BadRequest: (422, "Validation"),
    TooLarge: (413, "Validation"),
    RateLimited: (429, "Overloaded"),
    Overloaded: (429, "Overloaded"),
    Unavailable: (503, "Unhealthy"),
}


class TeiView(ModelView):
    def reply_to_error(self, error: ServerError) -> Reply:
        known = (ERRORS[kind] for kind in ERRORS if isinstance(error, kind))
        status, name = next(known, (error.status, error.error_type))
        reply = error_reply(error, self.describe_error(error.message, status, name))
        reply.status = status
        return reply

    def describe_error(self, message: str, status: int, name: str) -> dict[str, object]:
        return {"error": message, "error_type": name}


class TeiInference(TeiView, ModelInference):
    call: ClassVar[tei.Call]

    def __init_subclass__(cls, call: tei.Call) -> None:
        super().__init_subclass__()
        cls.call, cls.bodies = call, {"POST": call.body}

    def address(self, catalogue: Catalogue) -> Address:
        address = super().address(catalogue)
        address[0].require(INFER, address[1])
        self._check_size(self.request.left or 0)  # The loop then does not gather the body.
        return address

    def _check_size(self, size: int) -> None:
        check_size(size, self.call.body.largest or LARGEST_BODY)

    def decode(self, target: Target) -> Exchange:
        body = self._take_received()
        self._check_size(len(body))
        try:
            sent = parse_settings(body)
        except BadRequest as error:
            raise NotJson(error.message, error.without_values).adding(target.purpose) from None
        return self.call.decode(target, sent)


class Embed(TeiInference, call=tei.EMBED):
    pass


class EmbedAll(TeiInference, call=tei.EMBED_ALL):
    pass


class EmbedSparse(TeiInference, call=tei.EMBED_SPARSE):
    pass


class Similarity(TeiInference, call=tei.SIMILARITY):
    pass


class Rerank(TeiInference, call=tei.RERANK):
    pass


class Predict(TeiInference, call=tei.PREDICT):
    pass


class Tokenize(TeiInference, call=tei.TOKENIZE):
    pass


class Decode(TeiInference, call=tei.DECODE):
    pass


class OpenAiEmbed(TeiInference, call=tei.OPENAI):
    def describe_error(self, message: str, status: int, name: str) -> dict[str, object]:
        """That server's code names the last key `type`, and its OpenAPI file `error_type`."""
        return {"message": message, "code": status, "type": name, "error_type": name}


class Health(TeiView, PublicView):
    """A probe has no key, and so learns only whether the host is ready, whatever name it gives."""

    def get(self, request: ApiRequest, model: str, version: str | None = None) -> Reply:
        reason = request.worker.health.why_not_ready()
        try:
            self.authenticate(request.catalogue).require(READ, model)
        except ServerError as error:
            if isinstance(error, Forbidden) and request.META.get("HTTP_AUTHORIZATION"):
                raise
        else:
            served = request.catalogue.resolve(model, version, request.user)
            reason = reason or request.worker.plane.why_unavailable(served)
        if reason:
            raise Unavailable(reason)
        return Reply(b"", PLAIN_TEXT)


class Info(TeiView):
    def get(self, request: ApiRequest, model: str, version: str | None = None) -> Reply:
        served = request.catalogue.resolve(model, version, request.user)
        task, found = tei.text_settings(served.target)
        return json_reply(
            {
                "model_id": model,
                "model_sha": served.record.digest,
                "model_dtype": served.signature.outputs[found["output"]].element.name,
                "served_model_name": f"{model}:{served.label}",
                "model_type": _model_type(task, found),
                "max_concurrent_requests": settings.QUEUE_LIMIT,
                "max_input_length": found["max_tokens"],
                "max_batch_tokens": max(found["max_tokens"], CPU_TOKENS_A_RUN),
                "max_batch_requests": served.options.max_batch_size,
                "max_client_batch_size": MOST_TEXTS,
                "auto_truncate": True,
                "tokenization_workers": 1,
                "version": VERSION,
                "sha": None,
                "docker_label": None,
            }
        )


def _model_type(task: Task, found: Mapping[str, Any]) -> dict[str, object]:
    if task is TEXT:
        return {"embedding": {"pooling": found["pooling"].replace("lasttoken", "last_token")}}
    labels = {
        "id2label": {str(at): label for at, label in enumerate(found["labels"])},
        "label2id": {label: at for at, label in enumerate(found["labels"])},
    }
    return {"reranker" if task is RERANK else "classifier": labels}
