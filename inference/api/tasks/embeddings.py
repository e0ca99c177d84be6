"""OpenAI's embeddings API."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

from inference.api.http.messages import ApiRequest, Reply, error_reply
from inference.api.http.views import ApiView
from inference.api.tasks.model_views import NamedInBody
from inference.catalogue.served_version import ServedVersion
from inference.codecs.exchange import Exchange, Target
from inference.codecs.json.writer import dumps
from inference.errors import BadRequest, ServerError, WrongTask
from inference.schema.option_kinds import AnyJson, Body, Choice, Flag, Option, Text
from inference.tasks.image.task import IMAGE
from inference.tasks.task import Reworded, TaskExchange
from inference.tasks.text.embedding.task import DIMENSIONS, SAMPLE, TEXT
from inference.tasks.text.prompts import INPUT_TYPE, PROMPT_NAME
from inference.tasks.text.requests import LARGEST_BODY, Texts

TEXTS = Texts()
OPENAI_FIELDS: dict[str, Option] = {
    "model": Text("NAME, or NAME:VERSION."),
    "input": AnyJson("Texts, or images as base64 or data URLs.", TEXTS.value_schema()),
    "encoding_format": Choice("By default `float`.", ("float", "base64")),
    "dimensions": DIMENSIONS,
    "prompt_name": PROMPT_NAME,
    "input_type": INPUT_TYPE,
    "truncate": Flag("Cut a text that is over the model's limit, and do not refuse it."),
    "user": Text("Has no effect, and is reported in X-Ignored."),
}
REQUEST = Body(
    fields=OPENAI_FIELDS,
    required=("model", "input"),
    example={"model": "minilm", "input": SAMPLE},
    largest=LARGEST_BODY,
)


def read_texts(value: Any) -> Any:
    """Refuses an `input` that is meant as something else than text, and returns any other."""
    items = value if isinstance(value, list) else [value]
    if isinstance(value, list) and value and type(value[0]) in (int, list):
        raise BadRequest(
            "input: send text, as token ids from another vocabulary would give a wrong "
            "embedding. In LangChain, set check_embedding_ctx_length=False"
        )
    if any(isinstance(item, dict) and "image" in item for item in items):
        raise WrongTask("input is an image, where text is expected")
    return value


def in_openai_form(target: Target, embeddings: TaskExchange, fields: Mapping[str, Any]) -> Exchange:
    def write(exchange: TaskExchange, outputs: Sequence[Any]) -> bytes:
        rows, used = outputs[0], getattr(exchange, "token_count", 0)
        if fields.get("encoding_format") == "base64":
            rows = [base64.b64encode(row).decode() for row in rows]
        return dumps(
            {
                "object": "list",
                "data": [
                    {"object": "embedding", "index": at, "embedding": row}
                    for at, row in enumerate(rows)
                ],
                "model": f"{target.model}:{target.version}",
                "usage": {"prompt_tokens": used, "total_tokens": used},
            }
        )

    reworded = Reworded(embeddings, write)
    if "user" in fields:
        reworded.ignored = [*reworded.ignored, "user"]
    return reworded


def _embed_images(target: Target, fields: Mapping[str, Any]) -> TaskExchange:
    if "prompt_name" in fields:
        raise BadRequest("prompt_name: a prompt goes before a text, and this model takes images")
    try:
        images = IMAGE.embed(target, fields["input"], "input", fields.get("dimensions"))
    except BadRequest as error:  # The caller may have taken it for a text model.
        raise error.adding(target.purpose) from None
    images.ignored = [name for name in ("input_type", "truncate") if name in fields]
    return images


def _embeds(served: ServedVersion) -> bool:
    return any(task.embeds(served.record.adapters[task.name]) for task in served.tasks)


def describe_model(name: str, served: ServedVersion) -> dict[str, object]:
    created = int(served.created_at.timestamp())
    return {"id": name, "object": "model", "created": created, "owned_by": "ortsite"}


class OpenAiView(ApiView):
    def reply_to_error(self, error: ServerError) -> Reply:
        """OpenAI's clients show a message only if it has this form."""
        nested = {"message": error.message, "type": error.error_type}
        return error_reply(error, {"error": nested, "error_type": error.error_type})


class Embed(OpenAiView, NamedInBody):
    bodies = {"POST": REQUEST}

    def decode(self, target: Target) -> Exchange:
        fields, stored = self._take_received(), target.task_settings
        if TEXT.why_unsupported(stored) and not IMAGE.why_unsupported(stored):
            return in_openai_form(target, _embed_images(target, fields), fields)
        TEXT.settings_of(target)
        texts = TEXTS.clean(read_texts(fields["input"]), "input")
        return in_openai_form(target, TEXT.decode(target, {**fields, "input": texts}), fields)


def list_models(request: ApiRequest) -> dict[str, object]:
    """Returns OpenAI's list, of the names that give embeddings."""
    named = {
        f"{model}:{version}" if version else model: route.main
        for (model, version), route in request.catalogue.routes.items()
        if request.user.may_use(model) and _embeds(route.main)
    }
    return {"object": "list", "data": [describe_model(name, named[name]) for name in sorted(named)]}
