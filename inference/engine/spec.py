"""Everything that decides how a model is loaded, as plain values."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from inference.schema.options import Options
from inference.schema.triton.messages import StoredConfig


@dataclass(frozen=True, eq=False)
class ModelSpec:
    digest: str
    path: Path  # the model file, in the folder that holds its external data
    options: Options
    gpu: int | None  # None for the CPU
    own_process: str = ""  # If it is isolated, this names it in every worker.
    # For its warm-up and its queue. It follows from the digest, and so is in no key.
    triton_config: StoredConfig = field(default_factory=dict)

    @cached_property
    def check_key(self) -> str:
        """This is equal for specs that load the same thing, and so can share a load check."""
        options = replace(self.options, isolate=False).to_json()
        identity = json.dumps([self.digest, options, self.gpu], sort_keys=True)
        return hashlib.sha256(identity.encode()).hexdigest()[:32]

    @cached_property
    def key(self) -> str:
        """This is equal for specs that can share one loaded model."""
        return self.check_key + self.own_process

    @cached_property
    def process(self) -> str:
        """Names the model process in which it runs. With "", it runs in each worker."""
        return process_name(self.gpu, self.own_process)

    @cached_property
    def content_number(self) -> int:
        return content_number(self.digest)

    def on_cpu(self) -> ModelSpec:
        return replace(self, gpu=None)


def process_name(gpu: int | None, own_process: str = "") -> str:
    return own_process if gpu is None else f"{own_process}gpu{gpu}"


def content_number(digest: str) -> int:
    """Returns the number by which a crash log knows a model's files. It is never 0."""
    return int(hashlib.sha256(digest.encode()).hexdigest()[:15], 16) + 1
