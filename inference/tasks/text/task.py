"""The task of embedding texts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from inference.codecs.exchange import Runs, Target
from inference.schema.element_types import Array
from inference.schema.signature import Signature
from inference.tasks.files import TOKENIZER, Folder
from inference.tasks.task import SampleCall, Task
from inference.tasks.text import settings
from inference.tasks.text.embeddings import REQUEST, Embeddings

ROUTE = "/v1/embeddings"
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
    kind = "a text embedding model"
    file = TOKENIZER
    lacking = f"it has no {TOKENIZER}"
    stated = settings.STATED
    prompt = "A sentence to embed."
    verb = "Embed"

    def detect(
        self, folder: Folder, signature: Signature, stated: Mapping[str, Any]
    ) -> settings.TextSettings:
        return settings.resolve(folder, signature, stated)

    def decode(self, target: Target, request: Mapping[str, Any]) -> Embeddings:
        """`request` is as REQUEST has cleaned it."""
        return Embeddings(self.settings_of, target, request)

    def usage(self, model: str, version: str) -> str:
        return f'text at {ROUTE}, as the model "{model}:{version}"'

    def sample_call(self, target: Target) -> SampleCall:
        body = {**(REQUEST.example or {}), "model": f"{target.model}:{target.version}"}
        return SampleCall("with text", ROUTE, json=body)

    def try_out(self, target: Target, body: bytes) -> Embeddings:
        return self.decode(target, {"input": [body.decode(errors="replace")]})

    def embeds(self, settings: Mapping[str, Any]) -> bool:
        return True

    def embed_probes(self, target: Target, runs: Runs) -> Array:
        return np.asarray(self.decode(target, {"input": PROBES, "truncate": True}).run(runs)[0])


TEXT = TextTask()
