"""OpenAI's embeddings request and reply."""

import base64
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from inference.codecs.exchange import Runs, Target
from inference.codecs.json.writer import dumps
from inference.engine.merging import MaskedInputs
from inference.errors import BadRequest
from inference.schema.element_types import Array
from inference.schema.option_kinds import Body, Choice, Flag, Option, Schema, Text, Whole, refusal
from inference.tasks.outputs import check_embeddings
from inference.tasks.task import Preview, TaskExchange
from inference.tasks.text import tokens
from inference.tasks.text.mask_check import MaskCheck
from inference.tasks.text.pooling import POOLINGS, normalize
from inference.tasks.text.settings import TextSettings
from inference.wording import is_unicode, quote

MOST_TEXTS = 2048  # as OpenAI allows
LARGEST_BODY = 16 * 2**20

type PlannedRun = tuple[list[int], Mapping[str, Array]]  # its texts' places, and its inputs


class Texts(Option):
    def clean(self, value: Any, where: str) -> list[str]:
        texts = [value] if isinstance(value, str) else value
        if not isinstance(texts, list):
            raise refusal("input", "a string or an array of strings", value)
        if texts and type(texts[0]) in (int, list):
            raise BadRequest(
                "input: send text, as token ids from another vocabulary would give a wrong "
                "embedding. In LangChain, set check_embedding_ctx_length=False"
            )
        if not 0 < len(texts) <= MOST_TEXTS:
            raise refusal("input", f"1 to {MOST_TEXTS} texts", len(texts))
        for at, text in enumerate(texts):
            if not isinstance(text, str) or not is_unicode(text):
                raise refusal(f"input[{at}]", "a string of Unicode text", text)
        return texts

    def value_schema(self) -> Schema:
        text = {"type": "string"}
        return {"oneOf": [text, {"type": "array", "items": text, "maxItems": MOST_TEXTS}]}


REQUEST = Body(
    fields={
        "model": Text("NAME, or NAME:VERSION."),
        "input": Texts(),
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

    def _tokenize(self, encoder: tokens.Encoder) -> list[list[int]]:
        settings = self._settings
        texts = [settings["prompt"] + text for text in self.request["input"]]
        return tokens.tokenize(
            encoder.tokenizer,
            [text.lower() for text in texts] if settings["lowercase"] else texts,
            settings["max_tokens"],
            self.request.get("truncate", False),
        )

    def run(self, runs: Runs) -> list[Any]:
        settings = self._settings
        encoder = runs.companion(settings["tokenizer"], tokens.Encoder)
        self._rows = self._tokenize(encoder)
        lengths = list(map(len, self._rows))
        pool = POOLINGS.get(settings["pooling"])
        pooled: dict[int, Array] = {}
        for group, tensors in self._plan_runs(runs, encoder.mask_check(settings["output"])):
            (output,) = runs.run(tensors, [settings["output"]])
            expected = tensors["input_ids"].shape[: 2 if pool else 1]
            if output.shape[:-1] != expected:
                raise BadRequest(
                    f"output {quote(settings['output'])} has the shape {list(output.shape)}, and "
                    f"not a vector for each of {list(expected)}; check the version's text settings"
                )
            for at, vectors in zip(group, output.astype(np.float32, copy=False), strict=True):
                pooled[at] = np.array(pool(vectors[: lengths[at]]) if pool else vectors, np.float32)
            self._check_dimensions(output.shape[-1])
        rows = np.stack([pooled[at][: self.request.get("dimensions")] for at in range(self._count)])
        check_embeddings(rows, "input[{}]")
        return [normalize(rows) if settings["normalize"] else rows]

    def _plan_runs(self, runs: Runs, check: MaskCheck) -> Iterator[PlannedRun]:
        """Texts of different lengths share a run only if padding is shown to be harmless."""
        ports, lengths = self.target.signature.inputs, list(map(len, self._rows))
        has_mask, one_row = "attention_mask" in ports, self.target.takes_one_row("input_ids")
        fixed = max((ports["input_ids"].sizes or ())[1], 0)
        if not has_mask and fixed > min(lengths):
            raise BadRequest(f"the model has no mask, and so takes exactly {fixed} tokens")
        # At a fixed width, a text gets the same padding whatever shares its run.
        is_checked = has_mask and not fixed and not one_row
        may_pad = partial(check.allows, self._tensors)
        groups = tokens.group_by_length(lengths, runs.on_gpu, has_mask, one_row)
        if is_checked:
            widths = ({lengths[at] for at in group} for group in groups)
            if not all(len(each) == 1 or may_pad(each, runs.run) for each in widths):
                groups = tokens.group_by_length(lengths, runs.on_gpu, False, one_row)
        for group in groups:
            tensors = self._tensors([self._rows[at] for at in group], fixed or lengths[group[0]])
            is_masked = is_checked and not check.has_failed
            yield group, MaskedInputs(tensors, may_pad) if is_masked else tensors

    def _tensors(self, rows: Sequence[list[int]], width: int) -> dict[str, Array]:
        """The padding is zeros in every input, as it is when the queue adds more."""
        ports = self.target.signature.inputs
        positions = np.arange(width)
        mask = positions < np.array([[len(row)] for row in rows])
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(rows)
        made = {
            "input_ids": ids,
            "attention_mask": mask,
            "token_type_ids": np.zeros_like(ids),
            "position_ids": positions * mask,
        }
        return {name: made[name].astype(ports[name].element.dtype) for name in made.keys() & ports}

    def _check_dimensions(self, width: int) -> None:
        if self.request.get("dimensions", 0) > width:
            raise refusal("dimensions", f"at most the model's {width}", self.request["dimensions"])

    def preview(self, outputs: Sequence[Any]) -> Preview:
        return Preview({"embedding": outputs[0][0]})

    def encode(self, outputs: Sequence[Any]) -> bytes:
        rows, used = outputs[0], sum(map(len, self._rows))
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
