"""The files that come with a model, and say how its inputs are made."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from inference.errors import BadRequest
from inference.system.child import call_in_child
from inference.system.lfs import refuse_pointer
from inference.wording import LONGEST_LIST, quote, size_text

LARGEST_TEXT_FILE = 16 * 2**20

CONFIG = "config.json"
LABELS = "labels.txt"
PREPROCESSOR = "preprocessor_config.json"
PROCESSOR = "processor_config.json"
TOKENIZER = "tokenizer.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
MLMODEL = "MLmodel"
MODULES = "modules.json"
MODULE_WEIGHTS = "model.safetensors"
MOST_MODULES = 16
PLAIN_FOLDER = re.compile(r"\w[\w.-]{0,99}", re.ASCII)
POOLING = "1_Pooling/config.json"
# sentence-transformers reads the first of these that has anything in it.
TRANSFORMER_CONFIGS = tuple(
    f"sentence_{family}_config.json"
    for family in ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
)
PROMPTS_CONFIG = "config_sentence_transformers.json"
SENTENCE_FILES = (MODULES, POOLING, *TRANSFORMER_CONFIGS, PROMPTS_CONFIG)
PROCESSOR_FILES = (PREPROCESSOR, PROCESSOR)
ALL_FILES = (
    CONFIG,
    LABELS,
    MLMODEL,
    *PROCESSOR_FILES,
    TOKENIZER,
    TOKENIZER_CONFIG,
    *SENTENCE_FILES,
)
STATED_SETTINGS = "stated settings"  # in a version's `ignored`, in place of a file's name


@dataclass(frozen=True)
class Folder:
    root: Path
    entry: str
    names: Collection[str]
    _examined: dict[str, dict[str, Any]] = field(default_factory=dict, init=False, compare=False)

    def find(self, name: str) -> str | None:
        return place_of(name, self.entry, self.names)

    def json(self, name: str, kind: type = dict) -> Any:
        """Returns an empty value if there is no such file."""
        place = self.find(name)
        return read_json(self.root / place, kind) if place else kind()

    def examine(
        self, function: str, arguments: Mapping[str, Any], seconds: float, memory: int
    ) -> dict[str, Any]:
        """Calls a function in a child process, only once however many tasks ask the same."""
        call = repr((function, arguments))
        if call not in self._examined:
            self._examined[call] = call_in_child(function, arguments, seconds, memory)
        return self._examined[call]


def place_of(name: str, entry: str, names: Collection[str]) -> str | None:
    """Looks beside the model and at the top, as Hugging Face keeps the model in `onnx/`."""
    places = ((PurePosixPath(entry).parent / name).as_posix(), name)
    return next((place for place in places if place in names), None)


def module_files(modules: object) -> list[str]:
    """Returns the files that sentence-transformers' modules may have, given what MODULES holds."""
    listed = modules if isinstance(modules, list) else []
    paths = (each.get("path") for each in listed[1:MOST_MODULES] if isinstance(each, dict))
    folders = [path for path in paths if isinstance(path, str) and PLAIN_FOLDER.fullmatch(path)]
    return [f"{folder}/{name}" for folder in folders for name in (CONFIG, MODULE_WEIGHTS)]


def ignored_in(file: str, keys: Iterable[str]) -> list[str]:
    """Entries for a version's `ignored`, in characters that any database can hold."""
    return [f"{file}: {quote(key)[1:-1]}" for key in islice(keys, LONGEST_LIST)]


def read_text(path: Path, largest: int = LARGEST_TEXT_FILE) -> str:
    refuse_pointer(path, path.name)
    if path.stat().st_size > largest:
        raise BadRequest(f"{quote(path.name)} is over the limit of {size_text(largest)}")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise BadRequest(f"{quote(path.name)} is not UTF-8; save it as UTF-8") from None


def read_json(path: Path, kind: type = dict) -> Any:
    try:
        value = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise BadRequest(f"{quote(path.name)} is not valid JSON: {error}") from None
    if not isinstance(value, kind):
        wanted = "an object" if kind is dict else "an array"
        raise BadRequest(f"{quote(path.name)} must hold {wanted}")
    return value
