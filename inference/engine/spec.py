"""Everything that decides how a model is loaded, as plain values."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any


@dataclass(frozen=True, eq=False)
class ModelSpec:
    digest: str
    path: Path  # the model file, in the folder that holds its external data
    options: Mapping[str, Any]  # as options.resolve gives them
    gpu: int | None  # None for the CPU

    @cached_property
    def key(self) -> str:
        """Equal for specs that load the same thing, so that they share one loaded model."""
        identity = json.dumps([self.digest, self.options, self.gpu], sort_keys=True)
        return hashlib.sha256(identity.encode()).hexdigest()[:32]

    @property
    def session_options(self) -> Mapping[str, Any]:
        return self.options.get("session_options", {})  # type: ignore[no-any-return]
