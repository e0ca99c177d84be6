"""Embeds a fixed set of texts or images. Runs in a child process."""

import io
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from inference.engine.onnx.runner import Runner
from inference.schema.element_types import Array
from inference.schema.signature import Signature
from inference.tasks.image.exchange import Images
from inference.tasks.outputs import Target
from inference.tasks.table import TEXT
from inference.tasks.text.embeddings import Embeddings

# They differ in subject, length and script, so that their embeddings lie far apart.
TEXTS = (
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
IMAGES = 12
IMAGE_EDGE = 256


def embed(
    runner: Runner, signature: Signature, kind: str, settings: Mapping[str, Any], root: Path
) -> Array:
    """Returns a row for each text or image, as a caller would get it."""
    target = Target(
        "",
        signature,
        settings,
        on_gpu=False,
        is_proved=False,
        deadline=time.monotonic(),
        memory_limit=None,
        labels=lambda output: (),
        kept=lambda name, load: load(root / name),
    )
    if kind == TEXT:
        return np.asarray(Embeddings(target, {"input": TEXTS, "truncate": True}).run(runner.run)[0])
    images = Images(target, list(_images()), None, IMAGE_EDGE**2)
    rows = images.run(runner.run)[images.output_names.index(settings["embedding"])]
    return np.asarray(rows).reshape(IMAGES, -1)


def _images() -> Iterator[bytes]:
    """Patches of colour, from a few large ones to many small ones."""
    random = np.random.default_rng(0)
    for number in range(IMAGES):
        patches = random.integers(0, 256, (2 + number, 2 + number, 3), np.uint8)
        resample = (Image.Resampling.NEAREST, Image.Resampling.BICUBIC)[number % 2]
        file = io.BytesIO()
        Image.fromarray(patches).resize((IMAGE_EDGE, IMAGE_EDGE), resample).save(file, "PNG")
        yield file.getvalue()
