"""The task of giving a text, or a pair of texts, a score for each class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from inference.codecs.exchange import Runs, Target
from inference.errors import BadRequest
from inference.schema.option_kinds import Choice, Flag, Group, Whole
from inference.tasks.files import CONFIG, TOKENIZER, Folder
from inference.tasks.heads import names_head
from inference.tasks.scores import ACTIVATIONS, activate, best_of_rows, usual_activation
from inference.tasks.task import Preview
from inference.tasks.text.heads.exchange import HeadExchange
from inference.tasks.text.heads.task import (
    LABELS,
    SHARED_SETTINGS,
    HeadSettings,
    HeadTask,
)
from inference.tasks.text.requests import read_items
from inference.tasks.text.tokens import Item, Side

TOP_SHOWN = 10
MOST_COLUMNS = 100  # of scores, in a file
BYTES_A_SCORE = 320  # in the reply, as a Python object and then as text
TRUNCATE = Flag("Cut a text that is over the model's limit, and do not refuse it.")


@dataclass
class Classes(HeadExchange):
    top_k: int | None
    activation: str | None  # For this and the next two, None leaves it to the version's settings.
    truncate: bool | None
    side: Side | None

    def run(self, runs: Runs) -> list[Any]:
        truncate = self.settings["truncate"] if self.truncate is None else self.truncate
        logits = self.score_items(runs, truncate, self.side)
        return [activate(logits, self.activation or self.settings["activation"])]

    def memory_to_encode(self, outputs: Sequence[Any]) -> int:
        return BYTES_A_SCORE * int(outputs[0][:, : self.top_k].size)

    def answer(self, outputs: Sequence[Any], spare: int = 0) -> list[list[dict[str, Any]]]:
        labels = self.settings["labels"]
        return [
            [{"label": labels[at], "score": score} for at, score in row]
            for row in best_of_rows(outputs[0], self.top_k and self.top_k + spare)
        ]

    def row_outputs(self, outputs: Sequence[Any]) -> dict[str, Any]:
        """Of a great many classes, only the best is given, unless `top_k` asks for more."""
        scores, labels = outputs[0], self.settings["labels"]
        best = {"label": np.array(labels, object)[scores.argmax(1)], "score": scores.max(1)}
        if self.top_k or len(labels) > MOST_COLUMNS or len(set(labels)) < len(labels):
            return best | ({"top": self.answer(outputs)} if (self.top_k or 1) > 1 else {})
        return best | {f"score_{label}": scores[:, at] for at, label in enumerate(labels)}

    def preview(self, outputs: Sequence[Any]) -> Preview:
        labels, best = self.settings["labels"], best_of_rows(outputs[0], self.top_k or TOP_SHOWN)[0]
        return Preview(
            predictions=[{"label": labels[at], "index": at, "score": score} for at, score in best]
        )


class ClassesTask(HeadTask):
    name = "classes"
    noun = "texts to classify"
    kind = "a text classifier"
    head = "ForSequenceClassification"
    ranks = (1, 2)
    lacking = f"it has no {TOKENIZER} with a {CONFIG} that names such a head, and no such settings"
    stated = Group(
        "How a text classifier's logits become labels. These override the version's files.",
        {
            "activation": Choice("Softmax for one label a text, sigmoid for several.", ACTIVATIONS),
            "labels": LABELS,
            "truncate": TRUNCATE,
            **SHARED_SETTINGS,
        },
    )
    parameters = Group(
        fields={
            "top_k": Whole("Give only the best so many labels.", 1),
            "function_to_apply": Choice("By default, as the model's files say.", ACTIVATIONS),
            "truncate": TRUNCATE,
            "truncation": Flag("transformers' name for `truncate`."),
        }
    )
    example = {"inputs": "Very good."}
    row_inputs = ("text",)
    prompt = "The ferry was on time, and the crew was kind."
    verb = "Classify"

    def find_activation(self, folder: Folder, classes: int) -> str:
        if not names_head(folder, self.head):
            raise BadRequest(
                "its files do not say whether a text has one label or several; state `activation`"
            )
        return usual_activation(folder.json(CONFIG), classes)

    def own_settings(self, shared: HeadSettings, stated: Mapping[str, Any]) -> Mapping[str, object]:
        return {"truncate": stated.get("truncate", False)}

    def decode(
        self,
        target: Target,
        items: Sequence[Item],
        top_k: int | None = None,
        activation: str | None = None,
        truncate: bool | None = None,
        side: Side | None = None,
    ) -> Classes:
        return Classes(
            self.settings_of, target, items, "inputs[{}]", top_k, activation, truncate, side
        )

    def decode_inputs(self, target: Target, inputs: Any, parameters: Mapping[str, Any]) -> Classes:
        return self.decode(
            target,
            read_items(inputs, "inputs"),
            parameters.get("top_k"),
            parameters.get("function_to_apply"),
            parameters.get("truncate", parameters.get("truncation")),
        )


CLASSES = ClassesTask()
