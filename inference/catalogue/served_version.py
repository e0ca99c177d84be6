"""One served version, as a worker sees it."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import Any

from inference.catalogue.loading import make_spec, options_in_effect
from inference.engine.spec import ModelSpec
from inference.errors import BadRequest, LoadFailed, Unavailable
from inference.schema.signature import Signature
from inference.serving.pace import Pace
from inference.system.counters import CounterRow
from inference.tasks.labels import read_labels
from inference.tasks.table import IMAGE, NOUNS, obstacle
from models_app import store

EVERY_OUTPUT = ""  # No output can have this name.
# Triton's clients take any size above zero to mean that the first axis is a batch.
NOMINAL_BATCH_SIZE = 1024


class ServedVersion:
    def __init__(
        self, stored: Mapping[str, Any], preset: Mapping[str, Any] | None, worker: int
    ) -> None:
        self.stored = stored
        self.preset = preset
        self.model: str = stored["model"]
        self.version: str = stored["version"]
        self.counter_id: int = stored["counter_id"]
        self.options = options_in_effect(preset, stored["option"])
        self.timeout: float | None = self.options.get("request_timeout")
        self.adapters: Mapping[str, Any] = stored["adapters"]
        self.pace = Pace(size_tells_cost=not self.takes(IMAGE))
        self.tally: CounterRow | None = None
        self.in_flight = 0
        self.set_aside_until = 0.0  # Unix time
        self._worker = worker
        self._labels: dict[str, Sequence[str]] = {}

    def takes(self, kind: str) -> bool:
        return not obstacle(self.adapters, kind)

    def adapter_settings(self, kind: str) -> Mapping[str, Any]:
        if reason := obstacle(self.adapters, kind):
            raise BadRequest(f"{self.model}/{self.version} does not take {NOUNS[kind]}: {reason}")
        return self.adapters[kind]  # type: ignore[no-any-return]

    @cached_property
    def signature(self) -> Signature:
        # An earlier release stored the signature without the shapes that outputs are held to.
        shapes = self.stored["option"].get("output_shape", {})
        return replace(Signature.from_json(self.stored["signature"]), output_shapes=shapes)

    @cached_property
    def spec(self) -> ModelSpec:
        digest = self.stored["digest"]
        path = store.local_path(digest, self.stored["entry"])
        try:
            return make_spec(digest, path, self.options, self._worker)
        except LoadFailed as error:  # It was created on a host, or at a time, that had the GPU.
            raise Unavailable(f"the model failed to load: {error}") from None

    @cached_property
    def identity(self) -> str:
        """The same in every worker, until the session's content or options change."""
        whole = json.dumps([self.counter_id, self.stored["digest"], self.options], sort_keys=True)
        return hashlib.sha256(whole.encode()).hexdigest()[:16]

    @property
    def created_at(self) -> datetime:
        return datetime.fromisoformat(self.stored["created_at"])

    @cached_property
    def max_batch_size(self) -> int:
        """As Triton means it: 0 unless every input and output begins with a batch axis."""
        ports = (*self.signature.inputs.values(), *self.signature.outputs.values())
        tensors = [port for port in ports if port.container == "tensor" and not port.has_default]
        if not all(port.has_batch_axis for port in tensors):
            return 0
        ours = self.options.get("max_batch_size", NOMINAL_BATCH_SIZE)
        return int(self.stored["triton_config"].get("max_batch_size", ours))

    @cached_property
    def takes_batches(self) -> bool:
        """Whether the first axis of a request counts its rows."""
        required = [self.signature.inputs[name] for name in self.signature.required_inputs]
        is_allowed = self.stored["triton_config"].get("max_batch_size", 1) > 0
        return is_allowed and bool(required) and all(port.has_batch_axis for port in required)

    @cached_property
    def batch_input(self) -> str | None:
        return min(self.signature.required_inputs) if self.takes_batches else None

    def labels(self, output: str) -> Sequence[str]:
        if output not in self._labels:
            files = self.stored["triton_config"].get("label_files", {})
            name = files.get(output) or files.get(EVERY_OUTPUT)
            path = store.local_path(self.stored["digest"], name or "")
            self._labels[output] = read_labels(path) if name else []
        return self._labels[output]


def specs_of(sessions: Iterable[ServedVersion]) -> list[ModelSpec]:
    """Leaves out those whose device this host lacks."""
    specs = []
    for served in sessions:
        with suppress(Unavailable):
            specs.append(served.spec)
    return specs
