"""Requests for texts' embeddings, for their tokens' vectors, and for how alike texts are."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from inference.codecs.exchange import Runs, Target, check_reply_size
from inference.codecs.json.writer import memory_to_dump
from inference.errors import BadRequest, EmptyInput, TooManyTokens, WrongTask
from inference.schema.element_types import Array
from inference.system import memory
from inference.tasks.outputs import check_embeddings, keep_dimensions
from inference.tasks.task import Preview, TaskExchange
from inference.tasks.text import tokens
from inference.tasks.text.embedding import dense
from inference.tasks.text.embedding.pooling import POOLINGS, normalize
from inference.tasks.text.embedding.settings import TextSettings
from inference.tasks.text.prompts import choose_prompt
from inference.tasks.text.runner import run_rows
from inference.tasks.text.template import Row
from inference.tasks.text.vocabulary import check_ids


@dataclass
class Embeddings(TaskExchange):
    """The request has `input`, a list of texts or of lists of token ids, and may have options.

    Those are `truncate`, `truncation_direction`, `prompt_name`, `input_type`, `normalize` and
    `dimensions`. They have been cleaned.
    """

    settings_of: Callable[[Target], TextSettings]
    target: Target
    request: Mapping[str, Any]
    where: str = "input[{}]"  # names one of the texts, with {} for its number

    def __post_init__(self) -> None:
        settings = self._settings = self.settings_of(self.target)
        self._pool = POOLINGS.get(settings["pooling"])
        self._prompt, self.ignored = choose_prompt(settings, self.request)
        self._skips_prompt = bool(self._prompt) and not settings.get("include_prompt", True)
        if self._skips_prompt and not self._pool:
            raise BadRequest(
                "include_prompt is false, and the model pools by itself, prompt and all. Export "
                "its last_hidden_state, or state `include_prompt` in the version's text settings"
            )
        if settings.get("normalizes_itself") and self.request.get("normalize") is False:
            self.ignored.append("normalize")

    def count_rows(self, target: Target) -> int:
        return len(self.request["input"])

    def memory(self) -> int:
        return sum(map(sys.getsizeof, self.request["input"]))

    def for_shadow(self, shadow: Target) -> Self:
        """The shadow uses its own tokenizer, prompts and pooling, as its callers would get."""
        return replace(self, target=shadow)

    def run(self, runs: Runs) -> list[Any]:
        encoder = runs.companion(self._settings["tokenizer"], tokens.Encoder)
        rows, pool = self._tokenize(encoder), self._pool
        skipped = self._count_skipped(encoder, rows) if self._skips_prompt else 0
        pooled = {
            at: np.array(pool(vectors, skipped) if pool else vectors, np.float32)
            for at, vectors in self._run_model(runs, encoder, rows)
        }
        vectors = np.array([pooled[at] for at in range(len(rows))])
        for module in self._settings.get("dense", ()):
            weights = runs.companion(module["weights"], dense.load_weights)
            vectors = dense.apply(module, weights, vectors)
        vectors = keep_dimensions(vectors, self.request.get("dimensions"))
        check_embeddings(vectors, self.where)
        is_normalized = self.request.get("normalize", self._settings["normalize"])
        return [normalize(vectors) if is_normalized else vectors]

    def _run_model(
        self, runs: Runs, encoder: tokens.Encoder, rows: Sequence[Row]
    ) -> Iterator[tuple[int, Array]]:
        """Yields each text's place, and the model's output for it without the padding."""
        name, per_token = self._settings["output"], bool(self._pool)
        self.token_count = sum(len(row.ids) for row in rows)
        for places, output in run_rows(self.target, runs, encoder, rows, name, per_token):
            for at, vectors in zip(places, output.astype(np.float32, copy=False), strict=True):
                yield at, vectors[: len(rows[at].ids)] if per_token else vectors

    @property
    def _side(self) -> tokens.Side:
        default = self._settings.get("truncation_side", "right")
        return self.request.get("truncation_direction", default)  # type: ignore[no-any-return]

    def _tokenize(self, encoder: tokens.Encoder) -> list[Row]:
        given, most = self.request["input"], self._settings["max_tokens"]
        if not isinstance(given[0], str):
            for at, ids in enumerate(given):
                check_ids(encoder, ids, self.where.format(at))
            if not self._prompt:
                return [self._row_of_ids(at, ids) for at, ids in enumerate(given)]
            given = list(map(encoder.tokenizer.decode, given))
        texts = [self._cased(self._prompt + text) for text in given]
        truncate = self.request.get("truncate", False)
        return tokens.tokenize(encoder, texts, most, truncate, self._side, self.where)

    def _cased(self, text: str) -> str:
        return text.lower() if self._settings["lowercase"] else text

    def _row_of_ids(self, at: int, ids: list[int]) -> Row:
        """Ids are run as they are, with whichever special tokens they have."""
        most = self._settings["max_tokens"]
        if len(ids) > most and not self.request.get("truncate"):
            raise TooManyTokens(f"{self.where.format(at)} is over the limit of {most} tokens")
        return Row(ids[:most] if self._side == "right" else ids[-most:])

    def _count_skipped(self, encoder: tokens.Encoder, rows: Sequence[Row]) -> int:
        """Returns how many tokens at the start are the prompt's, as sentence-transformers does."""
        ids = encoder.tokenizer.encode(self._cased(self._prompt)).ids
        last = encoder.tokenizer.added_tokens.get(ids[-1]) if ids else None
        skipped = len(ids) - bool(last and last.special)
        for at, row in enumerate(rows):
            if len(row.ids) <= skipped:
                raise EmptyInput(f"{self.where.format(at)} has no tokens after its prompt")
            if self._side == "left" and len(row.ids) == self._settings["max_tokens"]:
                raise TooManyTokens(
                    f"{self.where.format(at)} would lose its prompt if it were cut on the left, "
                    "and this model leaves the prompt out of its pooling; cut it on the right"
                )
        return skipped

    def answer(self, outputs: Sequence[Any], spare: int = 0) -> object:
        return outputs[0]

    def memory_to_encode(self, outputs: Sequence[Any]) -> int:
        return 0  # The limit on a request's texts bounds the reply already.

    def preview(self, outputs: Sequence[Any]) -> Preview:
        return Preview({"embedding": outputs[0][0]})

    def row_outputs(self, outputs: Sequence[Any]) -> dict[str, Any]:
        return {"embedding": outputs[0]}


class Similarities(Embeddings):
    """Gives the cosine between the first text's embedding and each other's."""

    def run(self, runs: Runs) -> list[Any]:
        vectors = normalize(super().run(runs)[0])
        return [(vectors[1:] * vectors[0]).sum(axis=1)]

    def preview(self, outputs: Sequence[Any]) -> Preview:
        return Preview({"similarities": outputs[0]})


class TokenVectors(Embeddings):
    """Gives a vector for each token. It has an output for each text."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self._pool:
            raise WrongTask(
                f"{self.target.model}/{self.target.version} pools by itself, and so gives no "
                "vector for each token"
            ).adding(self.target.purpose)

    def run(self, runs: Runs) -> list[Any]:
        encoder = runs.companion(self._settings["tokenizer"], tokens.Encoder)
        rows = self._tokenize(encoder)
        found: dict[int, Array] = {}
        for at, vectors in self._run_model(runs, encoder, rows):
            if not found:  # The width is known now, and a request may come to gigabytes.
                needed = memory_to_dump(vectors[0]) * self.token_count
                check_reply_size(needed, self.target.reply_limit)
                memory.hold(self.memory() + vectors[0].nbytes * self.token_count)
            check_embeddings(vectors[None], self.where.format(at))
            found[at] = vectors.copy()
        return [found[at] for at in range(len(rows))]

    def answer(self, outputs: Sequence[Any], spare: int = 0) -> object:
        return list(outputs)

    def memory_to_encode(self, outputs: Sequence[Any]) -> int:
        return sum(map(memory_to_dump, outputs))
