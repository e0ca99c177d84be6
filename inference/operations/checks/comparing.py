"""Compares two versions, or one version with two presets, on a model's examples."""

import statistics
from collections.abc import Sequence

from inference.catalogue.callers import Caller
from inference.errors import Conflict
from inference.operations.checks.evaluating import Candidate, answers_of, request_of
from inference.operations.checks.evaluation_child import ExampleAnswer
from inference.operations.notes import notes_of
from inference.schema.answers import compare_answers
from inference.schema.comparison import Difference, compare
from inference.wording import quote
from models_app.models import Preset, Scope, Version

Compared = tuple[Difference, ExampleAnswer, ExampleAnswer]


def compare_versions(
    actor: Caller, sides: Sequence[tuple[Version, Preset | None]], allow_no_examples: bool = False
) -> dict[str, object]:
    """Only the outputs that both sides have are compared. The result is the API's reply."""
    model = sides[0][0].model
    actor.require(Scope.UPLOAD, model.name)
    examples = list(model.examples.all())
    if not examples and not allow_no_examples:
        raise Conflict(f"{quote(model.name)} has no examples to compare on; add some first")
    requests = list(map(request_of, examples))
    left, right = (answers_of(Candidate.of(*side), requests) if requests else [] for side in sides)
    rows, compared = [], []
    for example, a, b in zip(examples, left, right, strict=True):
        if difference := _difference(a, b):
            compared.append((difference, a, b))
            rows.append({"example": example.name, **_figures(compared[-1:]), "error": None})
        else:
            error = a.error or b.error or "they share no output"
            rows.append({"example": example.name, **_figures([]), "error": error})
    notes = {
        name: {"version": version.label, **notes_of(version)}
        for name, (version, _) in zip("ab", sides, strict=True)
    }
    return {**_figures(compared), "failed": len(rows) - len(compared), "examples": rows, **notes}


def _difference(a: ExampleAnswer, b: ExampleAnswer) -> Difference | None:
    if a.of_task and b.of_task:
        return compare_answers(a.of_task, b.of_task)
    if shared := [name for name in a.outputs if name in b.outputs]:
        return compare([a.outputs[name] for name in shared], [b.outputs[name] for name in shared])
    return None


def _figures(compared: Sequence[Compared]) -> dict[str, float | None]:
    differences = [difference for difference, _, _ in compared]
    rows = sum(each.rows for each in differences)
    agreeing = sum(each.agreeing for each in differences)
    return {
        "largest_difference": max((each.largest for each in differences), default=None),
        "labels_agree_percent": 100 * agreeing / rows if rows else None,
        "a_ms": _median_ms([a for _, a, _ in compared]),
        "b_ms": _median_ms([b for _, _, b in compared]),
    }


def _median_ms(answers: Sequence[ExampleAnswer]) -> float | None:
    return 1000 * statistics.median(each.seconds for each in answers) if answers else None
