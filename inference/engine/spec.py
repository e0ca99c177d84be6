"""Everything that decides how a model is loaded, as plain values."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from inference.schema.options import Options


@dataclass(frozen=True, eq=False)
class ModelSpec:
    digest: str
    path: Path  # the model file, in the folder that holds its external data
    options: Options
    gpu: int | None  # None for the CPU

    @cached_property
    def key(self) -> str:
        """This is equal for specs that load the same thing, so that they share one loaded model."""
        identity = json.dumps([self.digest, self.options.to_json(), self.gpu], sort_keys=True)
        return hashlib.sha256(identity.encode()).hexdigest()[:32]

    @cached_property
    def content_number(self) -> int:
        return content_number(self.digest)


def content_number(digest: str) -> int:
    """Returns the number by which a crash log knows a model's files. It is never 0."""
    return int(hashlib.sha256(digest.encode()).hexdigest()[:15], 16) + 1
