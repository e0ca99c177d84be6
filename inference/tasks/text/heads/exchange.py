"""What the requests to a text model with a head share: running it on their texts."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from inference.codecs.exchange import Runs, Target
from inference.errors import BadRequest
from inference.schema.element_types import Array
from inference.system import memory
from inference.tasks.task import TaskExchange
from inference.tasks.text import tokens
from inference.tasks.text.runner import run_rows
from inference.tasks.text.template import Row
from inference.wording import quote

BYTES_A_TOKEN = 64  # for its id and its segment, as Python keeps them


@dataclass
class HeadExchange(TaskExchange):
    settings_of: Callable[[Target], Any]
    target: Target
    items: Sequence[tokens.Item]
    where: str  # names an item, with {} for its number

    def __post_init__(self) -> None:
        self.settings = self.settings_of(self.target)
        self.token_count = 0  # is known after `run`

    def count_rows(self, target: Target) -> int:
        return len(self.items)

    def for_shadow(self, shadow: Target) -> Self:
        """The shadow uses its own tokenizer and labels, as its callers would get."""
        return replace(self, target=shadow)

    def memory(self) -> int:
        texts = {text for item in self.items for text in tokens.texts_of(item)}
        return sum(map(sys.getsizeof, texts))

    def encoder(self, runs: Runs) -> tokens.Encoder:
        return runs.companion(self.settings["tokenizer"], tokens.Encoder)

    def run_head(
        self, runs: Runs, encoder: tokens.Encoder, rows: Sequence[Row], per_token: bool
    ) -> Iterator[tuple[list[int], Array]]:
        """Yields the places of each run's rows, and their logits."""
        settings, classes = self.settings, len(self.settings["labels"])
        self.token_count = sum(len(row.ids) for row in rows)
        logits = 8 * classes * (self.token_count if per_token else len(rows))
        memory.hold(self.memory() + BYTES_A_TOKEN * self.token_count + logits)
        if not settings["segments"]:
            rows = [Row(row.ids) for row in rows]
        name = settings["output"]
        for places, output in run_rows(self.target, runs, encoder, rows, name, per_token):
            if output.shape[-1] != classes:
                raise BadRequest(
                    f"the version has {classes} labels, and output {quote(name)} has "
                    f"{output.shape[-1]} classes, so they cannot be matched"
                )
            yield places, output

    def score_items(
        self,
        runs: Runs,
        truncate: bool,
        side: tokens.Side | None,
        most_of_second: int | None = None,
    ) -> Array:
        """Returns a row of logits for each item."""
        settings, encoder = self.settings, self.encoder(runs)
        rows = tokens.tokenize(
            encoder,
            self.items,
            settings["max_tokens"],
            truncate,
            side or settings["truncation_side"],
            self.where,
            most_of_second,
        )
        logits = np.empty((len(rows), len(settings["labels"])))
        for places, output in self.run_head(runs, encoder, rows, per_token=False):
            logits[places] = output
        if not (is_finite := np.isfinite(logits)).all():
            raise self.not_finite(int(is_finite.all(1).argmin()))
        return logits

    def not_finite(self, at: int) -> BadRequest:
        return BadRequest(f"{self.where.format(at)}: the model's scores have NaN or an infinity")
