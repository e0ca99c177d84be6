"""The real models that `ortsite add` converts, for the benchmarks and for `make test-real`."""

import subprocess
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

from benchmarks.servers import ORTSITE, clean_environment

REPOSITORIES = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "e5": "intfloat/e5-small-v2",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "roberta": "FacebookAI/roberta-base",
    "reranker": "cross-encoder/ms-marco-MiniLM-L6-v2",
    "sst2": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "ner": "dslim/bert-base-NER",
    "resnet50": "microsoft/resnet-50",
    "detr": "facebook/detr-resnet-50",
    "dinov2": "facebook/dinov2-small",
}
# The converter and its exports take gigabytes, so all checkouts share them.
CACHE = platformdirs.user_cache_path("ortsite-tests")
CONVERTER_DIR = CACHE / "converter"
FLAGS = ("--install-converter", "--converter-dir", str(CONVERTER_DIR))


def source(name: str) -> str:
    """Names the weights, as some of these repositories have an export of their own too."""
    return f"hf:{REPOSITORIES[name]}:model.safetensors"


@cache
def folder(name: str) -> Path:
    """Returns the model's files, as `ortsite add` stores them."""
    (CACHE / "content").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as data:
        command = [*ORTSITE, "add", name, "1", source(name), *FLAGS, "--data-dir", data]
        subprocess.run(command, env=clean_environment(), stdout=subprocess.DEVNULL, check=True)
        (stored,) = Path(data, "content").iterdir()
        kept = CACHE / "content" / stored.name
        with suppress(OSError):  # It is named by its digest, so one that is there is the same.
            stored.rename(kept)
    return kept
