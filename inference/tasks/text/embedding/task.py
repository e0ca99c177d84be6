"""The task of embedding texts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from inference.codecs.exchange import Runs, Target
from inference.schema.element_types import Array
from inference.schema.option_kinds import Choice, Flag, Group, Whole
from inference.schema.signature import Signature
from inference.tasks.files import TOKENIZER, Folder
from inference.tasks.task import SampleCall, Task
from inference.tasks.text.embedding import settings
from inference.tasks.text.embedding.embeddings import Embeddings, Similarities
from inference.tasks.text.prompts import INPUT_TYPE, PROMPT_NAME, changed_prompts
from inference.tasks.text.requests import ONE_TEXT, Texts

ROUTE = "/v1/embeddings"
SAMPLE = "A sentence."
DIMENSIONS = Whole("Keep only the first so many, for a model trained for that.", 1)
DIRECTION = Choice("The end from which a long text is cut. By default right.", ("left", "right"))
SIMILARITY = Group(
    fields={"source_sentence": ONE_TEXT, "sentences": Texts()},
    required=("source_sentence", "sentences"),
)
# They differ in subject, length and script, so that their embeddings lie far apart.
PROBES = (
    "The ferry leaves the harbour at dawn.",
    "How do I reset my password?",
    "Quarterly revenue rose by 12 percent, while costs fell.",
    "Simmer the lentils with garlic and cumin for twenty minutes.",
    "The patient has a mild fever and a persistent cough.",
    "def total(items): return sum(item.price for item in items)",
    "She scored twice in the second half, and the crowd went wild.",
    "The court dismissed the appeal, as it was filed after the deadline had passed.",
    "Der Zug nach Wien hat heute eine Stunde Verspätung.",
    "a red bicycle",
    "Photosynthesis turns light, water and carbon dioxide into sugar.",
    "x y z",
)


class TextTask(Task):
    name = noun = "text"
    use = " to embed"
    kind = "a text embedding model"
    file = TOKENIZER
    lacking = f"it has no {TOKENIZER}"
    stated = settings.STATED
    parameters = Group(
        fields={
            "prompt_name": PROMPT_NAME,
            "input_type": INPUT_TYPE,
            "normalize": Flag("Scale each embedding to a length of 1. By default the version's."),
            "dimensions": DIMENSIONS,
            "truncate": Flag("By default true. If false, a text over the limit is refused."),
            "truncation_direction": DIRECTION,
        }
    )
    example = {"inputs": SAMPLE}
    row_inputs = ("text",)
    prompt = "A sentence to embed."
    verb = "Embed"

    def detect(
        self, folder: Folder, signature: Signature, stated: Mapping[str, Any]
    ) -> settings.TextSettings:
        return settings.resolve(folder, signature, stated)

    def decode(
        self, target: Target, request: Mapping[str, Any], where: str = "input[{}]"
    ) -> Embeddings:
        return Embeddings(self.settings_of, target, request, where)

    def compare(
        self, target: Target, inputs: Mapping[str, Any], parameters: Mapping[str, Any]
    ) -> Similarities:
        """`inputs` is as SIMILARITY has cleaned it."""
        texts = [inputs["source_sentence"], *inputs["sentences"]]
        request = {"truncate": True, **parameters, "input": texts}
        return Similarities(self.settings_of, target, request, "sentence {} (the source is 0)")

    def decode_inputs(
        self, target: Target, inputs: Any, parameters: Mapping[str, Any]
    ) -> Embeddings:
        """Long texts are cut by default, as they are by Hugging Face's own servers."""
        if isinstance(inputs, dict):
            return self.compare(target, SIMILARITY.clean(inputs, "inputs"), parameters)
        request = {"truncate": True, **parameters, "input": Texts().clean(inputs, "inputs")}
        return self.decode(target, request, "inputs[{}]")

    def usage(self, model: str, version: str) -> str:
        return f'text at {ROUTE}, as the model "{model}:{version}"'

    def sample_call(self, target: Target) -> SampleCall:
        body = {"model": f"{target.model}:{target.version}", "input": SAMPLE}
        return SampleCall("with text", ROUTE, json=body)

    def playground_request(self, target: Target, body: bytes) -> tuple[object, Mapping[str, Any]]:
        return body.decode(errors="replace"), {"truncate": False}

    def embeds(self, settings: Mapping[str, Any]) -> bool:
        return True

    def embed_probes(self, target: Target, runs: Runs) -> Array:
        return np.asarray(self.decode(target, {"input": PROBES, "truncate": True}).run(runs)[0])

    def embedding_changes(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
        return list(changed_prompts(old, new))


TEXT = TextTask()
