"""One served version, as a worker sees it."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache, cached_property, partial
from pathlib import Path

from django.conf import settings

from inference.catalogue.loading import (
    limits,
    load_checker,
    make_spec,
    obtain_content,
    options_in_effect,
)
from inference.catalogue.output_labels import OutputLabels, StepLabels
from inference.catalogue.records import SessionRecord
from inference.codecs.exchange import Target
from inference.engine.batch_policy import BatchPolicy
from inference.engine.devices import Placement, find_cuda, find_placement
from inference.engine.spec import ModelSpec, content_number
from inference.errors import BadRequest, LoadFailed, Unavailable
from inference.schema.categories import InputCategories, by_input
from inference.schema.options import Options, StoredOptions
from inference.schema.pipelines.definition import Definition, step_title
from inference.schema.pipelines.fitting import StepModel, make_plan
from inference.schema.pipelines.plan import Plan
from inference.schema.signature import Signature
from inference.system.pacing import paced
from inference.tasks.table import describe_purpose, supported
from inference.tasks.task import Task
from inference.wording import quote
from models_app import store

# Triton's clients take any size above zero to mean that the first axis is a batch.
NOMINAL_BATCH_SIZE = 1024
MERGED_BY_STEP = "it is a pipeline, and each step is merged with its own model's requests"


@dataclass(frozen=True, eq=False)
class ServedVersion:
    """A session's record, and what follows from it. Any thread may read it.

    Each property is worked out on first use, so that a version which no one calls costs little.
    """

    record: SessionRecord
    preset: StoredOptions | None
    worker: int  # the slot, by which the workers spread over the GPUs
    has_crashed: bool = False  # on this host, as any version with this content
    is_shadow: bool = False
    # For a pipeline, what each step names. The catalogue fills this in before anyone reads it.
    found: list[ServedVersion | None] = field(default_factory=list, repr=False)

    @cached_property
    def model(self) -> str:
        return self.record.model

    @cached_property
    def label(self) -> str:
        return self.record.version

    @cached_property
    def counter_id(self) -> int:
        return self.record.counter_id

    @cached_property
    def created_at(self) -> datetime:
        return datetime.fromisoformat(self.record.created_at)

    @cached_property
    def options(self) -> Options:
        return options_in_effect(self.preset, self.record.option, self.record.triton_config)

    @cached_property
    def signature(self) -> Signature:
        # Format 1 stored the signature without the shapes that outputs are held to.
        shapes = self.record.option.get("output_shape", {})
        return replace(Signature.from_json(self.record.signature), output_shapes=shapes)

    @cached_property
    def tasks(self) -> list[Task]:
        return supported(self.record.adapters)

    @cached_property
    def is_pipeline(self) -> bool:
        return self.record.pipeline is not None

    @cached_property
    def steps(self) -> list[ServedVersion]:
        """Returns the version that each of a pipeline's steps calls, or none if it is broken."""
        steps = [] if self.why_broken else list(filter(None, self.found))
        return [step.as_shadow for step in steps] if self.is_shadow else steps

    @cached_property
    def models(self) -> tuple[ServedVersion, ...]:
        """Returns all that the engine runs for it: itself, or else the models of its steps."""
        if not self.is_pipeline:
            return (self,)
        return tuple({model: None for step in self.steps for model in step.models})

    @cached_property
    def _plan_or_reason(self) -> Plan | str:
        assert self.record.pipeline
        if _leads_back(self):
            return "it would be among its own steps"
        try:
            return plan_of(self.record.pipeline, self.found, self.signature)
        except BadRequest as error:
            return error.message

    @cached_property
    def why_broken(self) -> str:
        """Returns "" unless it is a pipeline whose steps are missing, or do not fit."""
        found = self._plan_or_reason if self.is_pipeline else ""
        return found if isinstance(found, str) else ""

    @cached_property
    def plan(self) -> Plan:
        if isinstance(found := self._plan_or_reason, str):
            raise Unavailable(found)
        return found

    @cached_property
    def step_counter_ids(self) -> range:
        """Returns the ids of its steps' counters, which start anew with other content."""
        first = self.counter_id ^ content_number(self.record.digest)
        return range(first, first + len(self.found))

    def obtain_companions(self) -> None:
        """Fetches a pipeline's tokenizer or labels. A model's are fetched as it is loaded."""
        if self.is_pipeline and (self.tasks or self.record.triton_config.get("label_files")):
            obtain_content(self.record.digest)

    @cached_property
    def spec(self) -> ModelSpec:
        """Raises Unavailable if the session was created on a host, or at a time, that had a GPU."""
        path = store.local_path(self.record.digest, self.record.entry)
        if self.is_pipeline:  # It is never loaded.
            return ModelSpec(self.record.digest, path, self.options, None)
        try:
            spec = make_spec(
                self.record.digest, path, self.options, self.record.triton_config, self.worker
            )
        except LoadFailed as error:
            raise Unavailable(f"the model failed to load: {error}") from None
        return replace(spec, own_process=self.identity) if self.is_isolated else spec

    @cached_property
    def path_of(self) -> Callable[[str], Path]:
        """Finds one of its files. Each text asks for the tokenizer, and a Path is slow to make."""
        return cache(partial(store.local_path, self.record.digest))

    @property
    def is_isolated(self) -> bool:
        return self.options.isolate or self.has_crashed or self.is_shadow

    @cached_property
    def as_shadow(self) -> ServedVersion:
        """A shadow gets inputs that it has never been tried on, and so it is always isolated."""
        return replace(self, is_shadow=True)

    def placement(self) -> Placement:
        if self.is_pipeline:
            devices = ", ".join({each.placement().device: None for each in self.models}) or "none"
            return Placement(devices, f"{devices} (where its steps run)")
        specs = [spec for spec in specs_of([self]) if spec.gpu is not None] if limits().gpus else []
        report = load_checker().recall(specs[0]) if specs else None
        return find_placement(self.options, find_cuda(), report)

    def batch_policy(self) -> BatchPolicy:
        """Returns what this host's queues obey. Another host has its own measurement."""
        if self.is_pipeline:
            return BatchPolicy(MERGED_BY_STEP)
        for spec in specs_of([self]):
            placed, report = load_checker().recall_placed(spec)
            if report:
                is_preset_s = "max_batch_size" in (self.preset or {})
                source = "its preset" if is_preset_s else "its config.pbtxt"
                return BatchPolicy.of(self.options, report, placed.gpu is not None, source)
        return BatchPolicy("this host has not loaded it yet")

    @cached_property
    def identity(self) -> str:
        """This is the same in every worker, until the session's content or options change."""
        return _hash(self.counter_id, self.record.digest, self.options.to_json(), self.is_shadow)

    @cached_property
    def revision(self) -> str:
        """This is the same on every host, until something changes what a row's answer means."""
        steps = [step.revision for step in self.steps]
        return _hash(self.record.digest, self.record.adapters, steps)

    @cached_property
    def max_batch_size(self) -> int:
        """As in Triton, this is 0 unless every input and output begins with a batch axis."""
        ports = (*self.signature.inputs.values(), *self.signature.outputs.values())
        tensors = [port for port in ports if port.container == "tensor" and not port.has_default]
        if not all(port.has_batch_axis for port in tensors):
            return 0
        ours = self.options.max_batch_size or NOMINAL_BATCH_SIZE
        return self.record.triton_config.get("max_batch_size", ours)

    @cached_property
    def target(self) -> Target:
        return Target(
            self.model,
            self.label,
            self.signature,
            self.record.adapters,
            self._find_batch_input(),
            is_proved=self._is_proved(),
            labels=self._find_labels(),
            reply_limit=limits().run_memory,
            pixel_limit=settings.IMAGE_PIXEL_LIMIT,
            purpose=describe_purpose(self.record.adapters, self.model, self.label),
            triton_config=self.record.triton_config.get("config", {}),
            categories=self._find_categories(),
        )

    def _find_categories(self) -> InputCategories:
        if not self.steps:
            return self.signature.categories
        return by_input(
            (link.tensor, found)
            for step in self.plan.steps
            for link in step.links
            if (found := self.steps[step.index].target.categories.get(link.port))
            and link.tensor in self.signature.inputs
        )

    def _is_proved(self) -> bool:
        if self.steps:
            return self.plan.keeps_rows and all(step.target.is_proved for step in self.steps)
        return not self.record.unproved_because

    def _find_labels(self) -> Callable[[str], Sequence[str]]:
        own = OutputLabels(store.local_path(self.record.digest), self.record.triton_config)
        if not self.steps:
            return own
        return StepLabels(own, self.plan.sources, [step.target.labels for step in self.steps])

    def _find_batch_input(self) -> str | None:
        required, ports = self.signature.required_inputs, self.signature.inputs
        is_allowed = self.record.triton_config.get("max_batch_size", 1) > 0
        takes_batches = is_allowed and all(ports[name].has_batch_axis for name in required)
        return min(required, default=None) if takes_batches else None


def _hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def plan_of(
    definition: Definition, found: Sequence[ServedVersion | None], promised: Signature | None = None
) -> Plan:
    """Raises BadRequest if a step is missing, is broken itself or does not fit."""
    models = []
    for index, (step, served) in enumerate(zip(definition["steps"], found, strict=True)):
        title = step_title(definition, index)
        if served is None:
            label = step.get("version")
            wanted = f"version {quote(label)}" if label else "default version"
            raise BadRequest(f"{title} needs its model's {wanted} to be served")
        if served.why_broken:
            raise BadRequest(f"{title}: {served.why_broken}")
        size = served.record.triton_config.get("max_batch_size")
        plan = served.plan if served.is_pipeline else None
        models.append(StepModel(served.signature, served.target.view, size, plan))
    return make_plan(definition, models, promised)


def _leads_back(pipeline: ServedVersion) -> bool:
    seen, pending = set(), list(pipeline.found)
    while pending:
        if (served := pending.pop()) and served not in seen:
            seen.add(served)
            pending += served.found
    return pipeline in seen


def why_any_step(pipeline: ServedVersion, why: Callable[[ServedVersion], str]) -> str:
    """Returns the first reason that `why` gives for one of a pipeline's models, or ""."""
    for model in pipeline.models:
        if reason := why(model):
            return f"its step {model.model}/{model.label} cannot run: {reason}"
    return ""


def specs_of(versions: Iterable[ServedVersion]) -> list[ModelSpec]:
    """Leaves out pipelines, and those whose device this host lacks."""
    specs = []
    for served in paced(versions):
        with suppress(Unavailable):
            if not served.is_pipeline:
                specs.append(served.spec)
    return specs
