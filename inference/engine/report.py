"""What a load check has found out about a model on this host."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TypedDict

from inference.schema.signature import Signature, StoredSignature

SHARED_MODEL = "model.onnx"
GUARDED_MODEL = "guarded.onnx"
SHARED_WEIGHTS = "weights.bin"
UNCHECKED = "its graph was not checked"
UNTRIED = "it could not be tried on made-up inputs"
TOO_HEAVY = "a single row is too large or too slow to gain from that"


class Facts(TypedDict):
    """What a model's file says about itself."""

    producer: str
    opsets: dict[str, int]
    operators: dict[str, int]
    metadata: dict[str, str]


def has_convolutions(facts: Facts) -> bool:
    return any("Conv" in name for name in facts["operators"])


class GpuForm(TypedDict):
    """How a model must be run on a GPU, to give the CPU's answers and refusals."""

    input_ranges: dict[str, tuple[int, int]]
    is_guarded: bool  # The check has saved a copy of its graph, with nodes that check indices.
    tf32_is_harmless: bool  # It changes no result, and float16 convolutions need it for speed.


def plain_form() -> GpuForm:
    return {"input_ranges": {}, "is_guarded": False, "tf32_is_harmless": False}


@dataclass(frozen=True)
class LoadReport:
    stored_signature: StoredSignature
    facts: Facts
    private_memory: int  # that each worker pays
    shared_memory: int = 0  # mapped from the optimised copy, once for all workers
    gpu_memory: int = 0  # that it was seen to take, once it had run
    # On a GPU: the nodes that went there, and those of each operator that were left to the CPU.
    gpu_nodes: int = 0
    cpu_operators: dict[str, int] = field(default_factory=dict)
    is_mostly_on_cpu: bool = False
    gpu_form: GpuForm = field(default_factory=plain_form)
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
    # How many times as fast a few made-up requests were in one run, or 0 if that is not known.
    merge_gain: float = 0
    # What a run costs beyond its inputs: in seconds, and as the elements that would take as long.
    # Both are 0 if merging does not pay.
    overhead_seconds: float = 0
    overhead_elements: int = 0

    @cached_property
    def signature(self) -> Signature:
        return Signature.from_json(self.stored_signature)

    @property
    def has_convolutions(self) -> bool:
        return has_convolutions(self.facts)

    def memory_per_worker(self, workers: int) -> int:
        return self.private_memory + self.shared_memory // workers
