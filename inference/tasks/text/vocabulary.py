"""Requests that need only a version's tokenizer: from texts to tokens, and from ids to texts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Self

from inference.codecs.exchange import Exchange, Runs, Target
from inference.codecs.json.writer import dumps
from inference.errors import TooManyTokens
from inference.schema.option_kinds import refusal
from inference.system import memory
from inference.system.pacing import paced
from inference.tasks.text.prompts import choose_prompt
from inference.tasks.text.tokens import Encoder

CHARACTERS_A_TOKEN = 250  # A text may have this many for each token that the model takes.
BYTES_A_TOKEN = 600  # in the reply, as Python objects and then as text


def check_ids(encoder: Encoder, ids: Sequence[int], where: str) -> None:
    """The library would leave an unknown id out of a text, and say nothing."""
    for each in set(ids):
        if encoder.tokenizer.id_to_token(each) is None:
            raise refusal(f"{where}[{ids.index(each)}]", "an id in the model's vocabulary", each)


@dataclass
class VocabularyExchange(Exchange):
    settings: Mapping[str, Any]  # of any task that takes text
    request: Mapping[str, Any]

    runs_model = False

    def count_rows(self, target: Target) -> int:
        return 0

    def for_shadow(self, shadow: Target) -> Self:
        return self

    def encode(self, outputs: Sequence[Any]) -> bytes:
        return dumps(outputs[0])


class Tokenizing(VocabularyExchange):
    """The request has `inputs`, and may have `prompt_name` and `add_special_tokens`."""

    def run(self, runs: Runs) -> list[Any]:
        settings, texts = self.settings, self.request["inputs"]
        prompt, _ = choose_prompt(settings, self.request)
        longest = settings["max_tokens"] * CHARACTERS_A_TOKEN
        for at, text in enumerate(texts):
            if len(text) > longest:
                raise TooManyTokens(f"inputs[{at}] is over the limit of {longest} characters")
        encoder, described, count = runs.companion(settings["tokenizer"], Encoder), [], 0
        for text in paced(prompt + each for each in texts):
            memory.hold(BYTES_A_TOKEN * (count + len(text)))
            cased = text.lower() if settings.get("lowercase") else text
            described.append(self._describe(encoder, cased))
            count += len(described[-1])
        return [described]

    def _describe(self, encoder: Encoder, text: str) -> list[dict[str, object]]:
        """The offsets count the bytes of UTF-8, as text-embeddings-inference's do."""
        ids, spans = encoder.locate(text)
        offsets = [0, *accumulate(len(character.encode()) for character in text)]
        own = [
            _token(each, text[start:end], offsets[start], offsets[end])
            for each, (start, end) in zip(ids, spans, strict=True)
        ]
        if not self.request.get("add_special_tokens", True):
            return own
        before, name_of = encoder.template.before, encoder.tokenizer.id_to_token
        added = [_token(each, name_of(each) or "") for each in encoder.template.row([]).ids]
        return [*added[:before], *own, *added[before:]]


def _token(
    number: int, text: str, start: int | None = None, stop: int | None = None
) -> dict[str, object]:
    return {"id": number, "text": text, "special": start is None, "start": start, "stop": stop}


class Decoding(VocabularyExchange):
    """The request has `ids`, a list of lists, and may have `skip_special_tokens`."""

    def run(self, runs: Runs) -> list[Any]:
        encoder, rows = runs.companion(self.settings["tokenizer"], Encoder), self.request["ids"]
        for at, ids in enumerate(rows):
            check_ids(encoder, ids, f"ids[{at}]")
        skips = self.request.get("skip_special_tokens", True)
        return [[encoder.tokenizer.decode(ids, skips) for ids in rows]]
