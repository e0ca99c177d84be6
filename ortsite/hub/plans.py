"""Works out from a repository's files what the converter is to make of it, or why it cannot.

This reads only small JSON files, so a refusal comes before any installation or large download.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from inference.errors import BadRequest
from inference.tasks.files import (
    CONFIG,
    MODULES,
    PROCESSOR_FILES,
    TOKENIZER,
    TOKENIZER_CONFIG,
    Folder,
)
from inference.wording import quote, quote_all
from ortsite.hub.repository import Repository

SAFE_WEIGHTS, PICKLED_WEIGHTS = "model.safetensors", "pytorch_model.bin"
INDEX = ".index.json"  # ends the name of the file that lists a large model's shards
WEIGHTS = (SAFE_WEIGHTS, SAFE_WEIGHTS + INDEX, PICKLED_WEIGHTS, PICKLED_WEIGHTS + INDEX)
VOCABULARIES = (
    *(TOKENIZER, "vocab.txt", "vocab.json", "tokenizer.model"),
    *("sentencepiece.bpe.model", "sentencepiece.model", "spiece.model", "spm.model"),
)
TOKENIZER_FILES = (
    *VOCABULARIES,
    *(TOKENIZER_CONFIG, "special_tokens_map.json", "added_tokens.json", "merges.txt"),
)
SENTENCE_MODULES = ("Transformer", "Pooling", "Dense", "Normalize")
PLAIN_NAME = re.compile(r"\w[\w.-]*")


@dataclass(frozen=True)
class Head:
    noun: str
    loader: str  # a class of transformers
    takes: Literal["text", "images"]
    outputs: tuple[str, ...]  # those of them that the model has


HIDDEN, POOLED, LOGITS = "last_hidden_state", "pooler_output", "logits"
TEXT_EMBEDDER = Head("a text embedder", "AutoModel", "text", (HIDDEN,))
RERANKER = Head("a reranker", "AutoModelForSequenceClassification", "text", (LOGITS,))
TEXT_CLASSIFIER = Head("a text classifier", RERANKER.loader, "text", (LOGITS,))
TAGGER = Head("an entity tagger", "AutoModelForTokenClassification", "text", (LOGITS,))
IMAGE_CLASSIFIER = Head(
    "an image classifier", "AutoModelForImageClassification", "images", (LOGITS,)
)
DETECTOR = Head(
    "an object detector", "AutoModelForObjectDetection", "images", (LOGITS, "pred_boxes")
)
IMAGE_EMBEDDER = Head("an image embedder", "AutoModel", "images", (HIDDEN, POOLED))
CLIP = Head("an image embedder", "CLIPVisionModelWithProjection", "images", ("image_embeds",))
SIGLIP = Head("an image embedder", "SiglipVisionModel", "images", (POOLED,))
# The first that matches the whole of the architecture's name counts.
HEADS = {
    r".*ForSequenceClassification": TEXT_CLASSIFIER,
    r".*ForTokenClassification": TAGGER,
    r".*ForImageClassification(WithTeacher)?": IMAGE_CLASSIFIER,
    r".*ForObjectDetection": DETECTOR,
    r"CLIPModel|CLIPVisionModelWithProjection": CLIP,
    r"SiglipModel": SIGLIP,
}
# An encoder is saved bare, or with the head that it was first trained with.
ENCODER = re.compile(r".*((?<!Head)Model|ForMaskedLM|ForPreTraining|ForMaskedImageModeling)")


@dataclass(frozen=True)
class Plan:
    """A job for the converter."""

    purpose: str  # completes "Converting ..."
    files: dict[str, str]  # all that it may read: its name for each, and the repository's
    head: Head | None = None  # None if the model has been exported already
    weights: str = ""
    makes_tokenizer: bool = False
    pickles: list[str] = field(default_factory=list)  # Dense weights, to save as safetensors

    @property
    def left_out(self) -> tuple[str, ...]:
        """Returns the repository's files that are for a part which is not exported."""
        return () if self.makes_tokenizer else (TOKENIZER, TOKENIZER_CONFIG)


def weight_files(repository: Repository) -> list[str]:
    """Returns the files that a conversion may start from, the best first."""
    # Early releases of sentence-transformers gave the transformer a folder of its own.
    folders = ["", *sorted({f"{name.partition('/')[0]}/" for name in repository.files})]
    places = (each + name for each in folders if each[:2] in ("", "0_") for name in WEIGHTS)
    return [place for place in places if place in repository.files]


def for_model(repository: Repository, weights: str | None) -> Plan:
    weights = weights or next(iter(weight_files(repository)), None)
    if not weights:
        raise BadRequest(f"it has no .onnx file, {SAFE_WEIGHTS} or {PICKLED_WEIGHTS}")
    listing = Folder(Path(), weights, repository.files)
    files = _find(listing, CONFIG, *TOKENIZER_FILES, *PROCESSOR_FILES)
    if CONFIG not in files:
        raise BadRequest(f"it has no {CONFIG}, so it is not a model of transformers")
    config = repository.json(files[CONFIG])
    _check_config(config)
    head = _choose_head(repository, config, files)
    needed = VOCABULARIES if head.takes == "text" else PROCESSOR_FILES
    if not files.keys() & needed:
        raise BadRequest(f"it is {head.noun}, and has none of {quote_all(needed)}")
    files = _find(listing, CONFIG, *(TOKENIZER_FILES if head.takes == "text" else PROCESSOR_FILES))
    _refuse_own_code(repository, files)
    name = weights.rpartition("/")[2]
    pickles = _pickled_modules(repository)
    files |= {name: weights, **_shards(repository, listing), **{each: each for each in pickles}}
    return Plan(f"it as {head.noun}", files, head, weights, head.takes == "text", pickles)


def for_export(repository: Repository, entry: str) -> Plan | None:
    """Plans the files that come with an ONNX file, if any are in a form that is not read."""
    files = _find(Folder(Path(), entry, repository.files), CONFIG, *TOKENIZER_FILES)
    makes_tokenizer = TOKENIZER not in files and bool(files.keys() & VOCABULARIES)
    pickles = _pickled_modules(repository)
    if not (makes_tokenizer or pickles):
        return None
    files = files if makes_tokenizer else {}
    _refuse_own_code(repository, files)
    purpose = f"its vocabulary to {TOKENIZER}" if makes_tokenizer else "its Dense weights"
    files |= {each: each for each in pickles}
    return Plan(purpose, files, makes_tokenizer=makes_tokenizer, pickles=pickles)


def _find(listing: Folder, *names: str) -> dict[str, str]:
    return {name: place for name in names if (place := listing.find(name))}


def _check_config(config: dict[str, Any]) -> None:
    if "pretrained_cfg" in config:
        raise BadRequest(
            "it is a model of timm, whose preprocessing is not implemented. Export it with "
            "torch.onnx.export, and state its image settings"
        )
    if not config.get("model_type"):
        raise BadRequest(f"its {CONFIG} has no model_type, so it is not a model of transformers")
    if config.get("quantization_config"):
        raise BadRequest(
            f"its weights are quantised (quantization_config, in {CONFIG}). Add the model that it "
            "was made from"
        )


def _refuse_own_code(repository: Repository, files: dict[str, str]) -> None:
    """A built-in class of the same name might load such a model, and compute something else."""
    for name in (CONFIG, TOKENIZER_CONFIG, *PROCESSOR_FILES):
        if name in files and repository.json(files[name]).get("auto_map"):
            raise BadRequest(
                f"it needs code of its own (auto_map, in {name}), and ortsite never runs a "
                "repository's code. If you trust it, export it yourself"
            )


def _choose_head(repository: Repository, config: dict[str, Any], files: dict[str, str]) -> Head:
    kinds = [kind for kind, _ in _modules(repository)]
    if others := [kind for kind in kinds if kind not in SENTENCE_MODULES]:
        raise BadRequest(
            f"{MODULES} has {quote_all(others)}, and only {', '.join(SENTENCE_MODULES)} are "
            "implemented"
        )
    # sentence-transformers takes the bare encoder, whichever head the checkpoint names.
    if "Pooling" in kinds:
        return TEXT_EMBEDDER
    if len(kinds) > 1:
        raise BadRequest(f"{MODULES} has {quote_all(kinds)}, which is not implemented")
    names = config.get("architectures")
    name = str(names[0]) if isinstance(names, list) and names else "Model"
    for pattern, head in HEADS.items():
        if re.fullmatch(pattern, name):
            labels = config.get("id2label")
            has_one_score = isinstance(labels, dict) and len(labels) == 1
            return RERANKER if head is TEXT_CLASSIFIER and has_one_score else head
    takes_text = bool(files.keys() & VOCABULARIES)
    processors = [repository.json(files[each]) for each in PROCESSOR_FILES if each in files]
    takes_sound = any("sampling_rate" in each for each in processors)
    if not ENCODER.fullmatch(name) or takes_sound or (takes_text and processors):
        raise BadRequest(
            f"it is a {quote(name)}. ortsite converts text and image embedders, rerankers, text "
            "and image classifiers, entity taggers and object detectors. Export any other model "
            "yourself, and send it tensors"
        )
    return IMAGE_EMBEDDER if processors else TEXT_EMBEDDER


def _modules(repository: Repository) -> list[tuple[str, str]]:
    """Returns the kind and the folder of each of sentence-transformers' modules."""
    listed = repository.json(MODULES, list)
    if not all(isinstance(each, dict) for each in listed):
        raise BadRequest(f"{MODULES} must hold an array of objects")
    types = [str(each.get("type")) for each in listed]
    kinds = [re.sub(r"^sentence_transformers\.(\w+\.)*", "", each) for each in types]
    return [(kind, str(each.get("path"))) for kind, each in zip(kinds, listed, strict=True)]


def _pickled_modules(repository: Repository) -> list[str]:
    return [
        f"{folder}/{PICKLED_WEIGHTS}"
        for kind, folder in _modules(repository)
        if kind == "Dense"
        and PLAIN_NAME.fullmatch(folder)
        and f"{folder}/{PICKLED_WEIGHTS}" in repository.files
        and f"{folder}/{SAFE_WEIGHTS}" not in repository.files
    ]


def _shards(repository: Repository, listing: Folder) -> dict[str, str]:
    if not listing.entry.endswith(INDEX):
        return {}
    places = repository.json(listing.entry).get("weight_map")
    if not isinstance(places, dict):
        raise BadRequest(f"{quote(listing.entry)} has no weight_map")
    names = sorted({*map(str, places.values())})
    # The converter opens each by this name, so none may lead out of its folder, or to code.
    ending = Path(listing.entry.removesuffix(INDEX)).suffix
    found = _find(listing, *(n for n in names if PLAIN_NAME.fullmatch(n) and n.endswith(ending)))
    if absent := [name for name in names if name not in found]:
        raise BadRequest(f"{quote(listing.entry)} names shards that it lacks: {quote_all(absent)}")
    return found
