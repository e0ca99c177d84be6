"""Runs a version on examples: to check it against their answers, or against another version."""

import pickle
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self, TypeVar

from inference.catalogue.callers import Caller
from inference.catalogue.loading import make_spec, options_in_effect, trials
from inference.codecs.json.plain import parse_object
from inference.codecs.sessions import SessionsExchange
from inference.engine.onnx.runner import Runner
from inference.engine.report import LoadReport
from inference.errors import BadRequest, Conflict, blaming
from inference.lifecycle.spool import spool_folder
from inference.operations.checks.embedding_child import embed
from inference.operations.checks.evaluation_child import Answer, answer_all
from inference.operations.ingest.staging import Content
from inference.operations.load_check import stored_content, try_loading
from inference.schema.comparison import Difference, compare
from inference.schema.element_types import Array
from inference.schema.signature import Port, Signature
from inference.system.child import call_in_child
from inference.wording import quote, suggestion
from models_app.models import DEFAULT_PRESET, Check, Example, Model, Preset, Scope, Version

Result = TypeVar("Result")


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
    own: Mapping[str, Any]  # the session's own options
    adapters: Mapping[str, Any]

    @classmethod
    def of(cls, version: Version, preset: Preset | None = None) -> Self:
        """Takes the version's own preset and options, unless another preset is given."""
        session = None if preset else version.serving
        preset = session.preset if session else preset or Preset.objects.get(name=DEFAULT_PRESET)
        own = session.option if session else {}
        content = stored_content(version)
        return cls(version.model, version.label, content, preset, own, version.adapters)

    def __str__(self) -> str:
        return f"{self.model.name}/{self.label}"

    @cached_property
    def report(self) -> LoadReport:
        """Raises BadRequest if it does not load."""
        with blaming(self):
            return try_loading(self.content, self.preset.options if self.preset else None, self.own)

    def run_in_child(self, job: Callable[[Runner, Signature], Result]) -> Result:
        """The job and its result are pickled."""
        options = options_in_effect(self.preset.options if self.preset else None, self.own)
        content, signature = self.content, self.report.signature.with_fixed_axes(self.own)
        with blaming(self), spool_folder() as folder:
            spec = make_spec(content.digest, content.folder / content.entry, options)
            (folder / "job").write_bytes(pickle.dumps(job))
            arguments = {"path": str(spec.path), "options": spec.options, "gpu": spec.gpu}
            arguments |= {"signature": signature.to_json(), "folder": str(folder)}
            function = "inference.operations.checks.evaluation_child:evaluate"
            call_in_child(function, arguments, trials().seconds, trials().memory)
            result: Result = pickle.loads((folder / "result").read_bytes())
            return result


def answers_of(candidate: Candidate, bodies: Sequence[str]) -> list[Answer]:
    return candidate.run_in_child(partial(answer_all, bodies=bodies))


def embeddings_of(candidate: Candidate, kind: str) -> Array:
    settings, root = candidate.adapters[kind], candidate.content.folder
    return candidate.run_in_child(partial(embed, kind=kind, settings=settings, root=root))


def read_expected(text: str, signature: Signature) -> dict[str, Any]:
    """An example's outputs, read as the types that a version gives."""
    ports = {}
    for name in parse_object(text.encode()):
        if name not in signature.outputs:
            raise BadRequest(
                f"there is no output {quote(name)}; {suggestion(name, signature.outputs)}"
            )
        ports[name] = _as_expected(signature.outputs[name])
    tensors = SessionsExchange(Signature(ports, {}), text.encode()).tensors
    return {name: tensors.get(name) for name in ports}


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
    answers = answers_of(candidate, [each.inputs for each in examples]) if examples else []
    return [_judge(*pair, signature) for pair in zip(examples, answers, strict=True)]


def _judge(example: Example, answer: Answer, signature: Signature) -> Outcome:
    if answer.error:
        return Outcome(example.name, 0, answer.error)
    try:
        expected = read_expected(example.outputs, signature)
    except BadRequest as error:
        return Outcome(example.name, 0, str(error))
    found = compare(expected.values(), [answer.outputs[name] for name in expected])
    if found.largest == float("inf"):
        return Outcome(example.name, 0, "a shape differs, or a number is not finite")
    if example.rule == Check.LABEL:
        differing = found.rows - found.agreeing
        detail = (
            f"the label differs in {differing} of {found.rows} rows"
            if found.rows
            else "it has no label"
        )
        return Outcome(
            example.name,
            found.agreeing / max(found.rows, 1),
            detail if differing or not found.rows else "",
        )
    if found.is_within(example.tolerance if example.rule == Check.TOLERANCE else 0):
        return Outcome(example.name, 1, "")
    detail = (
        f"numbers differ by up to {found.largest:.3g}"
        if found.discrete_values_agree
        else "a label differs"
    )
    return Outcome(example.name, 0, detail)


def compare_versions(
    actor: Caller, sides: Sequence[tuple[Version, Preset | None]]
) -> dict[str, Any]:
    """Two versions of a model, or one with two presets, on the outputs that they share."""
    model = sides[0][0].model
    actor.require(Scope.UPLOAD, model.name)
    examples = list(model.examples.all())
    if not examples:
        raise Conflict(f"{quote(model.name)} has no examples to compare on; add some first")
    left, right = (
        answers_of(Candidate.of(*side), [each.inputs for each in examples]) for side in sides
    )
    rows, differences = [], []
    for example, a, b in zip(examples, left, right, strict=True):
        shared = [name for name in a.outputs if name in b.outputs]
        if shared:
            differences.append(
                compare(*([side.outputs[name] for name in shared] for side in (a, b)))
            )
            rows.append(
                {"example": example.name, **_figures(differences[-1:], [(a, b)]), "error": None}
            )
        else:
            error = a.error or b.error or "they share no output"
            rows.append({"example": example.name, **_figures([], []), "error": error})
    ran = [
        pair
        for pair, row in zip(zip(left, right, strict=True), rows, strict=True)
        if not row["error"]
    ]
    return {**_figures(differences, ran), "failed": len(rows) - len(ran), "examples": rows}


def _figures(
    differences: Sequence[Difference], pairs: Sequence[tuple[Answer, Answer]]
) -> dict[str, Any]:
    rows = sum(each.rows for each in differences)
    agreeing = sum(each.agreeing for each in differences)
    figures = {
        "largest_difference": max((each.largest for each in differences), default=None),
        "labels_agree_percent": 100 * agreeing / rows if rows else None,
    }
    for at, side in enumerate("ab"):
        seconds = [pair[at].seconds for pair in pairs]
        figures[f"{side}_ms"] = 1000 * statistics.median(seconds) if seconds else None
    return figures
