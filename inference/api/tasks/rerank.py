"""Cohere's reranking API, in both its versions. Jina's is the first, with a few more fields."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from inference.api.tasks.model_views import NamedInBody
from inference.codecs.exchange import Target
from inference.codecs.json.writer import dumps
from inference.errors import BadRequest
from inference.schema.option_kinds import Body, Flag, ListOf, Option, Schema, Text, Whole, refusal
from inference.tasks.task import Reworded
from inference.tasks.text.heads.rerank import (
    DOCUMENTS,
    QUERY,
    RAW_SCORES,
    RERANK,
    TOP_N,
    Ranking,
)
from inference.tasks.text.requests import LARGEST_BODY, MOST_TEXTS, ONE_TEXT, check_count
from inference.wording import quote

WITHOUT_EFFECT = ("max_chunks_per_doc", "priority")
NO_EFFECT = "Has no effect, and is reported in X-Ignored."


class Documents(Option):
    """The objects among them are checked once `rank_fields` is known."""

    def clean(self, value: Any, where: str) -> list[Any]:
        if not isinstance(value, list):
            raise refusal(where, "an array of strings or objects", value)
        return check_count(value, where)

    def value_schema(self) -> Schema:
        fields = {"type": "object", "additionalProperties": {}}
        items = {"oneOf": [{"type": "string"}, fields]}
        return {"type": "array", "items": items, "minItems": 1, "maxItems": MOST_TEXTS}


REQUEST = Body(
    fields={
        "model": Text("NAME, or NAME:VERSION."),
        "query": ONE_TEXT,
        "documents": Documents(),
        "top_n": TOP_N,
        "rank_fields": ListOf(
            "The fields to read of a document that is an object. By default, text."
        ),
        "return_documents": Flag("Give each document with its score. In v1, that is the default."),
        "max_tokens_per_doc": Whole("Cut each document to so many tokens.", 1),
        "raw_scores": RAW_SCORES,
        "truncate": Flag("By default true. If false, a pair over the model's limit is refused."),
        "truncation": Flag("Jina's name for `truncate`."),
        **dict.fromkeys(WITHOUT_EFFECT, Whole(NO_EFFECT)),
    },
    required=("model", "query", "documents"),
    example={"model": "reranker", "query": QUERY, "documents": DOCUMENTS},
    largest=LARGEST_BODY,
)


def _read_document(document: Any, fields: Sequence[str], where: str) -> dict[str, str]:
    """Returns the fields that are ranked."""
    if not isinstance(document, dict):
        return {"text": ONE_TEXT.clean(document, where)}
    for name in fields:
        if name not in document:
            raise BadRequest(f"{where} has no field {quote(name)}; name its text in `rank_fields`")
    return {name: ONE_TEXT.clean(document[name], f"{where}.{name}") for name in fields}


def _as_text(fields: Mapping[str, str]) -> str:
    if len(fields) == 1:
        return next(iter(fields.values()))
    return "\n".join(f"{name}: {text}" for name, text in fields.items())


class Rerank(NamedInBody):
    bodies = {"POST": REQUEST}
    api_version: ClassVar[str] = "1"
    returns_documents: ClassVar[bool] = True  # Jina's clients count on that.

    def decode(self, target: Target) -> Reworded[Ranking]:
        given, request_id, api_version = self._take_received(), self.request.id, self.api_version
        RERANK.settings_of(target)  # Being the wrong model explains more than a wrong document.
        fields = given.get("rank_fields") or ["text"]
        documents = [
            _read_document(document, fields, f"documents[{at}]")
            for at, document in enumerate(given["documents"])
        ]
        with_documents = given.get("return_documents", self.returns_documents)
        ranking = RERANK.decode(
            target,
            given["query"],
            list(map(_as_text, documents)),
            top_n=given.get("top_n"),
            raw=given.get("raw_scores", False),
            truncate=given.get("truncate", given.get("truncation", True)),
            where="documents[{}]",
            document_tokens=given.get("max_tokens_per_doc"),
        )
        ranking.ignored = [name for name in WITHOUT_EFFECT if name in given]

        def write(ranking: Ranking, outputs: Sequence[Any]) -> bytes:
            results = [
                {"index": at, "relevance_score": score}
                | ({"document": documents[at]} if with_documents else {})
                for at, score in ranking.ranked(outputs)
            ]
            tokens = ranking.token_count
            return dumps(
                {
                    "id": request_id,
                    "model": f"{ranking.target.model}:{ranking.target.version}",
                    "results": results,
                    "usage": {"total_tokens": tokens},
                    "meta": {
                        "api_version": {"version": api_version},
                        "tokens": {"input_tokens": tokens},
                    },
                }
            )

        return Reworded(ranking, write)


class RerankV2(Rerank):
    api_version = "2"
    returns_documents = False
