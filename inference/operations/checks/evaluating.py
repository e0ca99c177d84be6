"""Runs a version on examples, and checks it against their answers."""

import json
import math
import pickle
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

from django.conf import settings

from inference.catalogue.loading import load_checker
from inference.codecs.exchange import Runs, Target, TaskSettings
from inference.codecs.json.plain import parse_object
from inference.codecs.sessions import SessionsExchange
from inference.engine.report import LoadReport
from inference.engine.spec import ModelSpec
from inference.errors import BadRequest, blaming
from inference.lifecycle.spool import spool_folder
from inference.operations.checks.evaluation_child import (
    Evaluation,
    ExampleAnswer,
    Runnable,
    answer_all,
)
from inference.operations.ingest.staging import Content
from inference.operations.load_check import check_loading, spec_of, stored_content
from inference.operations.lookups import version_or_default
from inference.schema.answers import PIXELS, TaskAnswer, compare_answers, why_not_close
from inference.schema.comparison import Difference, compare
from inference.schema.element_types import Array
from inference.schema.options import OwnOptions
from inference.schema.packed_strings import unpacked
from inference.schema.signature import Port, Signature, Value
from inference.system.child import call_in_child
from inference.tasks.stored_requests import StoredRequest
from inference.tasks.task import Task
from inference.wording import quote, suggestion
from models_app.models import DEFAULT_PRESET, Check, Example, Model, Preset, Version


@dataclass(frozen=True)
class Outcome:
    example: str
    score: float  # 1 or 0; for labels, the share of its rows that agree
    detail: str  # why it is less than 1


@dataclass(frozen=True)
class Candidate:
    """Content with the options that it runs with. It need not be stored yet."""

    model: Model
    label: str
    content: Content
    preset: Preset | None
    own: OwnOptions
    task_settings: TaskSettings
    swaps: Sequence[Swap] = ()  # for a pipeline. The first that fits a step is used.

    @classmethod
    def of(cls, version: Version, preset: Preset | None = None) -> Self:
        """Takes the version's own preset and options, unless another preset is given."""
        session = None if preset else version.serving
        preset = session.preset if session else preset or Preset.objects.get(name=DEFAULT_PRESET)
        own: OwnOptions = session.option if session else {}
        content = stored_content(version)
        return cls(version.model, version.label, content, preset, own, version.adapters)

    def __str__(self) -> str:
        return f"{self.model.name}/{self.label}"

    @cached_property
    def report(self) -> LoadReport:
        """Raises BadRequest if it does not load."""
        with blaming(self):
            return check_loading(
                self.content, self.preset.options if self.preset else None, self.own
            )

    @cached_property
    def spec(self) -> ModelSpec:
        return spec_of(self.content, self.preset.options if self.preset else None, self.own)

    def runnable(self) -> Runnable:
        """Returns all that a child process needs to run it, and for a pipeline its steps too."""
        content, signature = self.content, self.report.signature.with_fixed_axes(self.own)
        checker = load_checker()
        spec = self.spec if content.pipeline else checker.recall_placed(self.spec)[0]
        steps = content.pipeline["steps"] if content.pipeline else ()
        return Runnable(
            spec,
            content.folder,
            signature.to_json(),
            content.triton_config,
            self.report.gpu_form,
            checker.folder(spec),
            content.pipeline,
            [self._step(step["model"], step.get("version")).runnable() for step in steps],
        )

    def _step(self, model: str, name: str | None) -> Candidate:
        for swap in self.swaps:
            if swap.candidate.model.name == model and name in swap.names:
                return swap.candidate
        return replace(Candidate.of(version_or_default(model, name)), swaps=self.swaps)

    def run_in_child[Result](self, job: Callable[[Target, Runs], Result]) -> Result:
        """The job and its result are pickled."""
        _ = self.report  # Its refusal names the version already.
        with blaming(self), spool_folder() as folder:
            runnable, checker = self.runnable(), load_checker()
            work = Evaluation(
                self.model.name,
                self.label,
                runnable,
                self.task_settings,
                settings.IMAGE_PIXEL_LIMIT,
                job,
            )
            (folder / "job").write_bytes(pickle.dumps(work))
            function = "inference.operations.checks.evaluation_child:evaluate"
            arguments = {"folder": str(folder)}
            call = partial(call_in_child, function, arguments, checker.seconds, checker.memory)
            checker.with_room(runnable.placed(), call)
            result: Result = pickle.loads((folder / "result").read_bytes())
            return result


class Swap(NamedTuple):
    """Has the steps that call a model by one of these names call a candidate instead."""

    names: Collection[str | None]  # None is the model's default.
    candidate: Candidate


def target_of(version: Version) -> Target:
    """Returns enough to decode a request for a version, which need not be served."""
    signature = Signature.from_json((version.serving or version).signature)
    return Target(version.model.name, version.label, signature, version.adapters)


def request_of(example: Example) -> StoredRequest:
    return StoredRequest(example.task, example.inputs)


def answers_of(candidate: Candidate, requests: Sequence[StoredRequest]) -> list[ExampleAnswer]:
    return candidate.run_in_child(partial(answer_all, requests=requests))


def embeddings_of(candidate: Candidate, task: Task) -> Array:
    return candidate.run_in_child(task.embed_probes)


def read_expected(text: str, signature: Signature) -> dict[str, Value | None]:
    """Returns an example's outputs, read as the types that a version gives."""
    ports = {}
    for name in parse_object(text.encode()):
        if name not in signature.outputs:
            raise BadRequest(
                f"there is no output {quote(name)}; {suggestion(name, signature.outputs)}"
            )
        ports[name] = _as_expected(signature.outputs[name])
    tensors = SessionsExchange(Signature(ports, {}), text.encode()).tensors
    return {name: unpacked(tensors.get(name)) for name in ports}


def _as_expected(port: Port) -> Port:
    """Only the rank is held to, since exporters often declare an output's sizes wrongly."""
    shape = port.shape and (None,) * len(port.shape)
    return ExpectedOutput(port.name, port.element, shape, port.container, port.key, port.optional)


class ExpectedOutput(Port):
    """An output that is read as a request's inputs are."""

    @cached_property
    def label(self) -> str:
        return f"output {quote(self.name)}"


def check_examples(candidate: Candidate) -> list[Outcome]:
    """Raises BadRequest if it does not load, whether or not there are examples."""
    examples, signature = list(candidate.model.examples.all()), candidate.report.signature
    answers = answers_of(candidate, list(map(request_of, examples))) if examples else []
    return [_judge(*pair, signature) for pair in zip(examples, answers, strict=True)]


def _judge(example: Example, answer: ExampleAnswer, signature: Signature) -> Outcome:
    if answer.error:
        return Outcome(example.name, 0, answer.error)
    tolerance = 0 if example.rule == Check.EXACT else example.tolerance
    if answer.of_task:
        return _judge_task(example, answer.of_task, tolerance)
    try:
        expected = read_expected(example.outputs, signature)
    except BadRequest as error:
        return Outcome(example.name, 0, str(error))
    found = compare(expected.values(), [answer.outputs[name] for name in expected])
    if example.rule == Check.LABEL or found.largest == math.inf:
        return _judge_labels(example, found)
    if found.is_within(tolerance):
        return Outcome(example.name, 1, "")
    detail = (
        f"numbers differ by up to {found.largest:.3g}"
        if found.discrete_values_agree
        else "a label differs"
    )
    return Outcome(example.name, 0, detail)


def _judge_task(example: Example, answer: TaskAnswer, tolerance: float) -> Outcome:
    expected = json.loads(example.outputs)
    if example.rule == Check.LABEL:
        return _judge_labels(
            example, compare_answers(TaskAnswer.given(expected), answer, tolerance)
        )
    detail = why_not_close(
        expected, answer, tolerance, 0 if example.rule == Check.EXACT else PIXELS
    )
    return Outcome(example.name, 0 if detail else 1, detail)


def _judge_labels(example: Example, found: Difference) -> Outcome:
    if found.largest == math.inf:
        return Outcome(example.name, 0, "a shape differs, or a number is not finite")
    if not found.rows:
        return Outcome(example.name, 0, "it has no label")
    differing = found.rows - found.agreeing
    detail = f"the label differs in {differing} of {found.rows} rows" if differing else ""
    return Outcome(example.name, found.agreeing / found.rows, detail)
