"""Models from Hugging Face, for `ortsite add`."""

import os
import re
from pathlib import Path

from inference.errors import NotFound
from inference.wording import quote

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

PREFIX = "hf:"
REPOSITORY = re.compile(r"(?:https://[\w.-]+/)?([\w-]+/[\w.-]+(?<!\.onnx))")


def refuse_bare_repository(source: str | Path) -> None:
    """Other servers take a repository's name as it is. Here, that would be a path."""
    if (match := REPOSITORY.fullmatch(str(source))) and not Path(source).parent.exists():
        raise NotFound(
            f"there is no file or folder {quote(str(source))}. For a model on Hugging Face, "
            f"give {PREFIX}{match[1]}"
        )
