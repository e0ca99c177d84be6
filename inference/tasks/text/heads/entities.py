"""The task of finding entities in a text, such as names and places."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from inference.codecs.exchange import Runs, Target
from inference.errors import BadRequest, TooManyTokens, blaming
from inference.schema.element_types import Array
from inference.schema.option_kinds import Choice, Group, ListOf, Text, Whole, refusal
from inference.system import memory
from inference.tasks.files import CONFIG, TOKENIZER, TOKENIZER_CONFIG, Folder
from inference.tasks.scores import activate
from inference.tasks.task import Preview
from inference.tasks.text.heads import aggregation
from inference.tasks.text.heads.aggregation import STRATEGIES, Found, Tags
from inference.tasks.text.heads.exchange import HeadExchange
from inference.tasks.text.heads.task import (
    LABELS,
    SHARED_SETTINGS,
    HeadSettings,
    HeadTask,
)
from inference.tasks.text.offsets import Span
from inference.tasks.text.requests import MOST_TEXTS, Texts
from inference.tasks.text.tokens import Encoder

# These are for a whole request, as a text may have any length.
MOST_CHARACTERS = 1_000_000
MOST_WINDOWS = MOST_TEXTS
BYTES_A_CHARACTER = 256  # while it is located, and for its token's span
BYTES_AN_ENTITY = 768
OPTIONS = {
    "aggregation_strategy": Choice("How tokens are joined into entities.", STRATEGIES),
    "ignore_labels": ListOf("The labels to leave out. By default, O.", Text(), 1024),
    "stride": Whole("The tokens that a long text's windows share with the next.", 0, 2**20),
}


class Located(NamedTuple):
    text: str
    ids: list[int]
    spans: list[Span]
    windows: range  # the first token of each


@dataclass
class Entities(HeadExchange):
    options: Mapping[str, Any]  # Any of OPTIONS that is absent is as the settings say.
    is_single: bool  # whether the request had a text, and not an array

    def _option(self, name: str) -> Any:
        return self.options.get(name, self.settings[name])

    def run(self, runs: Runs) -> list[Any]:
        encoder = self.encoder(runs)
        size = self.settings["max_tokens"] - encoder.template.added[1]
        overlap = self._option("stride")
        if overlap >= size:
            raise refusal("stride", f"less than the {size} tokens in a window", overlap)
        memory.hold(self.memory())
        texts = list(self._locate(encoder, size, overlap))
        labels, ignored = self.settings["labels"], self._option("ignore_labels")
        tags = Tags(labels, ignored, self._option("aggregation_strategy"))
        replies, held = [], self.memory()
        for text, windows in zip(texts, self._score(runs, encoder, texts, size), strict=True):
            found = _find(encoder, text, windows, tags, overlap)
            memory.hold(held := held + BYTES_AN_ENTITY * len(found))
            replies.append([_describe(encoder, text, each, tags.strategy) for each in found])
        return [replies]

    def memory(self) -> int:
        return BYTES_A_CHARACTER * sum(map(len, self.items))

    def _locate(self, encoder: Encoder, size: int, overlap: int) -> Iterator[Located]:
        texts = cast(Sequence[str], self.items)
        encoded = encoder.tokenizer.encode_batch(texts, add_special_tokens=False)
        windows = [aggregation.window_starts(len(each), size, overlap) for each in encoded]
        if sum(map(len, windows)) > MOST_WINDOWS:
            raise TooManyTokens(
                f"inputs: the texts need more than {MOST_WINDOWS} windows of {size} tokens. "
                "Send less text, or a smaller `stride`"
            )
        for at, text in enumerate(texts):
            ids = encoded[at].ids
            with blaming(self.where.format(at)):
                spans = encoder.locator.spans(text, ids)
            yield Located(text, ids, spans, windows[at])

    def _score(
        self, runs: Runs, encoder: Encoder, texts: Sequence[Located], size: int
    ) -> list[list[Array]]:
        """Returns each text's windows, each with a row of scores for each of its own tokens."""
        template = encoder.template
        places = [(at, first) for at, text in enumerate(texts) for first in text.windows]
        parts = [texts[at].ids[first : first + size] for at, first in places]
        scores = {}
        for group, output in self.run_head(runs, encoder, list(map(template.row, parts)), True):
            for row, logits in zip(group, output, strict=True):
                own = logits[template.before : template.before + len(parts[row])]
                if not np.isfinite(own := own.astype(np.float64)).all():
                    raise self.not_finite(places[row][0])
                scores[places[row]] = activate(own, self.settings["activation"])
        return [[scores[at, first] for first in text.windows] for at, text in enumerate(texts)]

    def memory_to_encode(self, outputs: Sequence[Any]) -> int:
        return BYTES_AN_ENTITY * sum(map(len, outputs[0]))

    def answer(self, outputs: Sequence[Any], spare: int = 0) -> object:
        return outputs[0][0] if self.is_single else outputs[0]

    def row_outputs(self, outputs: Sequence[Any]) -> dict[str, Any]:
        return {"entities": outputs[0]}

    def preview(self, outputs: Sequence[Any]) -> Preview:
        entities = [
            {"label": each.get("entity_group", each.get("entity"))}
            | {key: each[key] for key in ("start", "end", "score")}
            for each in outputs[0][0]
        ]
        return Preview(text=cast(str, self.items[0]), entities=entities)


def _find(
    encoder: Encoder, text: Located, windows: Sequence[Array], tags: Tags, overlap: int
) -> list[Found]:
    if not windows:
        return []
    if tags.strategy == "none":
        scores = aggregation.join_windows(windows, overlap)
        return aggregation.aggregate(scores, 0, text.spans, None, tags)
    continues = None
    if tags.strategy != "simple":
        continues = np.array(encoder.locator.continuations(text.text, text.ids, text.spans))
    found = [
        each
        for first, scores in zip(text.windows, windows, strict=True)
        for each in aggregation.aggregate(scores, first, text.spans, continues, tags)
    ]
    return aggregation.without_overlaps(found) if len(windows) > 1 else found


def _describe(encoder: Encoder, text: Located, found: Found, strategy: str) -> dict[str, object]:
    ids, spans = text.ids[found.tokens], text.spans[found.tokens]
    if strategy == "none":
        named = {"entity": found.label, "index": encoder.template.before + found.tokens.start}
        word = encoder.locator.token(text.text, ids[0], spans[0])
    else:
        named = {"entity_group": found.label}
        word = encoder.locator.decode(text.text, ids, spans)
    return {**named, "score": found.score, "word": word, "start": found.start, "end": found.end}


class EntitiesTask(HeadTask):
    name = "entities"
    noun = "texts to find entities in"
    kind = "an entity tagger"
    head = "ForTokenClassification"
    ranks = (3,)
    needs_offsets = True
    lacking = f"it has no {TOKENIZER} with a {CONFIG} that names such a head, and no such settings"
    stated = Group(
        "How a token classifier's logits become entities. These override the version's files.",
        {
            "labels": LABELS,
            **OPTIONS,
            "activation": Choice(
                "None is for a model that gives probabilities.", ("softmax", "none")
            ),
            **SHARED_SETTINGS,
        },
    )
    parameters = Group(fields=OPTIONS)
    example = {"inputs": "Clara Novak took the ferry from Helsinki to Tallinn."}
    row_inputs = ("text",)
    prompt = "Clara Novak took the ferry from Helsinki to Tallinn."
    verb = "Find entities"

    def find_activation(self, folder: Folder, classes: int) -> str:
        return "softmax"

    def own_settings(self, shared: HeadSettings, stated: Mapping[str, Any]) -> Mapping[str, object]:
        if shared["truncation_side"] == "left":
            raise BadRequest(f"truncation_side: left, in {TOKENIZER_CONFIG}, is not implemented")
        most = shared["max_tokens"]
        if stated.get("stride", 0) >= most - 2:
            raise refusal(
                "stride", f"less than the {most - 2} tokens in a window", stated["stride"]
            )
        defaults = {"aggregation_strategy": "simple", "ignore_labels": ["O"], "stride": most // 4}
        return {name: stated.get(name, default) for name, default in defaults.items()}

    def decode_inputs(self, target: Target, inputs: Any, parameters: Mapping[str, Any]) -> Entities:
        texts = Texts().clean(inputs, "inputs")
        if (count := sum(map(len, texts))) > MOST_CHARACTERS:
            raise TooManyTokens(
                f"inputs: the texts have {count} characters, over the limit of {MOST_CHARACTERS} "
                "for one request"
            )
        is_single = isinstance(inputs, str)
        return Entities(self.settings_of, target, texts, "inputs[{}]", parameters, is_single)


ENTITIES = EntitiesTask()
