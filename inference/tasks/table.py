"""Works out, when a version is added, what it takes besides tensors."""

from collections.abc import Mapping
from typing import Any

from inference.errors import BadRequest
from inference.schema.option_kinds import Group
from inference.schema.signature import Signature
from inference.tasks.files import PREPROCESSOR, TOKENIZER, Folder
from inference.tasks.image import settings as image_settings
from inference.tasks.text import settings as text_settings

TEXT, IMAGE = "text", "image"
PROBLEM = "problem"
NOUNS = {TEXT: "text", IMAGE: "images"}
STATED = Group(fields={TEXT: text_settings.STATED, IMAGE: image_settings.STATED})
# The file that turns each on, and what reads its settings.
_KINDS = {TEXT: (TOKENIZER, text_settings.resolve), IMAGE: (PREPROCESSOR, image_settings.resolve)}


def detect(
    folder: Folder, signature: Signature, stated: Mapping[str, Any]
) -> dict[str, dict[str, Any]]:
    """Each kind's settings, or its PROBLEM. That is no reason to refuse a model its tensors."""
    found = {}
    for kind, (file, resolve) in _KINDS.items():
        if folder.find(file) or stated.get(kind):
            try:
                found[kind] = resolve(folder, signature, stated.get(kind, {}))
            except BadRequest as error:
                found[kind] = {PROBLEM: error.message}
    return found


def obstacle(adapters: Mapping[str, Any], kind: str) -> str:
    """Why a version does not take that kind of input, or "" if it does."""
    if kind in adapters:
        return str(adapters[kind].get(PROBLEM, ""))
    return f"it has no {_KINDS[kind][0]}" + ", and no image settings" * (kind == IMAGE)
