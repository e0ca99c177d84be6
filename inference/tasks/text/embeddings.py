"""OpenAI's embeddings request and reply."""

import base64
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from inference.codecs.exchange import Runs, Target
from inference.codecs.json.writer import dumps
from inference.errors import BadRequest
from inference.schema.element_types import Array
from inference.schema.option_kinds import Body, Choice, Flag, Text, Whole, refusal
from inference.tasks.outputs import check_embeddings
from inference.tasks.task import Preview, TaskExchange
from inference.tasks.text import tokens
from inference.tasks.text.pooling import POOLINGS, normalize
from inference.tasks.text.requests import LARGEST_BODY, Texts
from inference.tasks.text.runner import run_rows
from inference.tasks.text.settings import TextSettings
from inference.tasks.text.template import Row


class Input(Texts):
    def clean(self, value: Any, where: str) -> list[str]:
        if isinstance(value, list) and value and type(value[0]) in (int, list):
            raise BadRequest(
                "input: send text, as token ids from another vocabulary would give a wrong "
                "embedding. In LangChain, set check_embedding_ctx_length=False"
            )
        return super().clean(value, where)


REQUEST = Body(
    fields={
        "model": Text("NAME, or NAME:VERSION."),
        "input": Input(),
        "encoding_format": Choice("By default `float`.", ("float", "base64")),
        "dimensions": Whole("Keep only the first so many, for a model trained for that.", 1),
        "truncate": Flag("Cut a text that is over the model's limit, and do not refuse it."),
        "user": Text("Has no effect, and is reported in X-Ignored."),
    },
    required=("model", "input"),
    example={"model": "minilm", "input": "A sentence."},
    largest=LARGEST_BODY,
)


@dataclass
class Embeddings(TaskExchange):
    settings_of: Callable[[Target], TextSettings]
    target: Target
    request: Mapping[str, Any]  # as REQUEST has cleaned it

    def __post_init__(self) -> None:
        self._settings = self.settings_of(self.target)
        self._count = len(self.request["input"])
        self.ignored = ["user"] if "user" in self.request else []

    def memory_to_encode(self, outputs: Sequence[Any]) -> int:
        return 0  # The limit on a request's texts bounds the reply already.

    def count_rows(self, target: Target) -> int:
        return self._count

    def for_shadow(self, shadow: Target) -> Self:
        """The shadow uses its own tokenizer and pooling, as its callers would get."""
        return replace(self, target=shadow)

    def _tokenize(self, encoder: tokens.Encoder) -> list[Row]:
        settings = self._settings
        texts = [settings["prompt"] + text for text in self.request["input"]]
        return tokens.tokenize(
            encoder,
            [text.lower() for text in texts] if settings["lowercase"] else texts,
            settings["max_tokens"],
            self.request.get("truncate", False),
        )

    def run(self, runs: Runs) -> list[Any]:
        settings = self._settings
        encoder = runs.companion(settings["tokenizer"], tokens.Encoder)
        tokenized = self._tokenize(encoder)
        lengths = [len(row.ids) for row in tokenized]
        self.token_count = sum(lengths)
        pool = POOLINGS.get(settings["pooling"])
        pooled: dict[int, Array] = {}
        for group, output in run_rows(
            self.target, runs, encoder, tokenized, settings["output"], per_token=bool(pool)
        ):
            for at, vectors in zip(group, output.astype(np.float32, copy=False), strict=True):
                pooled[at] = np.array(pool(vectors[: lengths[at]]) if pool else vectors, np.float32)
            self._check_dimensions(output.shape[-1])
        rows = np.stack([pooled[at][: self.request.get("dimensions")] for at in range(self._count)])
        check_embeddings(rows, "input[{}]")
        return [normalize(rows) if settings["normalize"] else rows]

    def _check_dimensions(self, width: int) -> None:
        if self.request.get("dimensions", 0) > width:
            raise refusal("dimensions", f"at most the model's {width}", self.request["dimensions"])

    def preview(self, outputs: Sequence[Any]) -> Preview:
        return Preview({"embedding": outputs[0][0]})

    def encode(self, outputs: Sequence[Any]) -> bytes:
        rows, used = outputs[0], self.token_count
        if self.request.get("encoding_format") == "base64":
            rows = [base64.b64encode(row).decode() for row in rows]
        return dumps(
            {
                "object": "list",
                "data": [
                    {"object": "embedding", "index": at, "embedding": row}
                    for at, row in enumerate(rows)
                ],
                "model": f"{self.target.model}:{self.target.version}",
                "usage": {"prompt_tokens": used, "total_tokens": used},
            }
        )
