"""What a load check has found out about a model on this host."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TypedDict

from inference.schema.signature import Signature, StoredSignature

SHARED_MODEL = "model.onnx"
SHARED_WEIGHTS = "weights.bin"
UNCHECKED = "its graph was not checked"
UNTRIED = "it could not be tried on made-up inputs"


class Facts(TypedDict):
    """What a model's file says about itself."""

    producer: str
    opsets: dict[str, int]
    operators: dict[str, int]
    metadata: dict[str, str]


@dataclass(frozen=True)
class LoadReport:
    stored_signature: StoredSignature
    facts: Facts
    private_memory: int  # that each worker pays
    shared_memory: int = 0  # mapped from the optimised copy, once for all workers
    gpu_memory: int = 0
    provider_options: dict[str, str] = field(default_factory=dict)
    # No operator whose time or memory depends on the input's values, and not just on its size.
    has_steady_cost: bool = False
    # The size of dynamic axes with which made-up inputs ran, and how long they took.
    probe_size: int | None = None
    probe_seconds: float = 0
    # Why the graph does not prove that requests can be merged, or "". No option changes this.
    unproved_because: str = UNCHECKED
    # What the engine obeys: the proof's reason, or else the reason from trying it.
    unmerged_because: str = UNCHECKED

    @cached_property
    def signature(self) -> Signature:
        return Signature.from_json(self.stored_signature)

    def memory_per_worker(self, workers: int) -> int:
        return self.private_memory + self.shared_memory // workers
