"""Saves and deletes a model's examples."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from django.db.models import Sum
from django.db.models.functions import Length

from inference.catalogue.callers import Caller
from inference.codecs.columns import Table
from inference.codecs.json.writer import dumps
from inference.codecs.sessions import SessionsExchange
from inference.errors import BadRequest, Conflict, NotFound, TooLarge, blaming
from inference.operations.changes import changing, record
from inference.operations.checks.evaluating import Candidate, answers_of, read_expected, target_of
from inference.operations.checks.evaluation_child import ExampleAnswer
from inference.operations.lookups import check_name, get_model
from inference.schema.answers import TaskAnswer, check_form, compare_answers
from inference.schema.comparison import labels_of
from inference.schema.element_types import BY_DTYPE
from inference.schema.option_kinds import Choice, Number
from inference.schema.signature import Signature, Tensors, Value
from inference.tasks.stored_requests import StoredRequest
from inference.wording import quote, size_text, suggestion
from models_app.models import DEFAULT_TOLERANCE, Check, Example, Model, Scope, Version, random_id

MOST_TEXT = 256 * 2**20  # for all of a model's examples, which every check loads at once
RULE = Choice(
    "By default `label` for a classifier's tensors, and otherwise `tolerance`.", tuple(Check.values)
)
TOLERANCE = Number("The largest absolute difference. By default 0.001.", highest=1e30)
NO_LABEL = "none of these outputs has a label or a row of scores; check a tolerance"


class RightAnswer(NamedTuple):
    """An example's answer as JSON, with the rules that it allows."""

    text: str
    has_label: bool
    usual_rule: str


def save_example(
    actor: Caller,
    version: Version,
    name: str,
    request: StoredRequest,
    outputs: str | list[str] | None = None,
    rule: str | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    replace: bool = True,
) -> tuple[Example, bool]:
    """Saves an example that fits a version of its model, and says whether it is new.

    `outputs` is the right answer as JSON. Otherwise the version's own answer is taken to be right,
    and for tensors `outputs` may name the ones to keep.
    """
    model = version.model
    actor.require(Scope.MANAGE, model.name)  # A key that may only upload must not lower the bar.
    check_name(name, "an example's name")
    tolerance = TOLERANCE.clean(tolerance, "tolerance")
    if request.task:
        right = _right_answer(version, request, outputs)
    else:
        signature = Signature.from_json(version.signature)
        with blaming("inputs"):
            body = request.body.encode(errors="surrogatepass")
            exchange = SessionsExchange(signature, body, Table.of(signature, version.adapters))
        # Columns are kept by name, so that the example suits a version with another order.
        table, tensors = exchange.table, exchange.tensors
        kept = table.cells(tensors) if table and table.is_renamed else tensors
        request = StoredRequest("", dumps(kept).decode())
        right = _right_tensors(version, signature, request, outputs)
    rule = RULE.clean(rule or right.usual_rule, "check")
    if rule == Check.LABEL and not right.has_label:
        raise BadRequest(NO_LABEL)
    inputs, text = request.body, right.text
    fields = {
        "task": request.task,
        "inputs": inputs,
        "outputs": text,
        "rule": rule,
        "tolerance": tolerance,
    }
    with changing():
        known = model.examples.filter(name=name).first()
        if known and not replace:
            raise Conflict(f"the example {quote(name)} already exists")
        others = model.examples.exclude(name=name).aggregate(
            size=Sum(Length("inputs") + Length("outputs"))
        )
        if (others["size"] or 0) + len(inputs) + len(text) > MOST_TEXT:
            raise TooLarge(f"a model's examples may take at most {size_text(MOST_TEXT)} in all")
        example, is_new = Example.objects.update_or_create(model=model, name=name, defaults=fields)
        _mark_changed(model)
        record(
            actor,
            "add example" if is_new else "change example",
            example,
            known and describe(known),
            describe(example),
        )
    return example, is_new


def change_check(actor: Caller, example: Example, rule: str, tolerance: float) -> Example:
    """The example need not fit any version that the model has now."""
    actor.require(Scope.MANAGE, example.model.name)
    rule, tolerance = RULE.clean(rule, "check"), TOLERANCE.clean(tolerance, "tolerance")
    with changing():
        example = get_example(example.model.name, example.name)
        if rule == Check.LABEL != example.rule and not _has_label(example):
            raise BadRequest(NO_LABEL)
        before = describe(example)
        example.rule, example.tolerance = rule, tolerance
        if describe(example) != before:
            example.save(update_fields=["rule", "tolerance"])
            _mark_changed(example.model)
            record(actor, "change example", example, before, describe(example))
    return example


def _has_label(example: Example) -> bool:
    """Only a version's signature says what types the stored numbers have."""
    if example.task:
        given = TaskAnswer.given(json.loads(example.outputs))
        return compare_answers(given, given).rows > 0
    for signature in example.model.versions.order_by("-id").values_list("signature", flat=True):
        with suppress(BadRequest):
            expected = read_expected(example.outputs, Signature.from_json(signature))
            return any(labels_of(value) is not None for value in expected.values())
    return False


def _mark_changed(model: Model) -> None:
    Model.objects.filter(pk=model.pk).update(examples_revision=random_id())


def usual_rule(outputs: Iterable[Any]) -> str:
    """Chooses `label` only for a plain classifier, as it would pass any embedding or regression."""
    return Check.LABEL if any(map(_names_classes, outputs)) else Check.TOLERANCE


def _names_classes(output: Any) -> bool:
    if labels_of(output) is None or getattr(output, "ndim", 0) > 2:
        return False
    if not isinstance(output, np.ndarray) or BY_DTYPE[output.dtype].kind != "float":
        return True
    scores = output.astype(np.float64)
    return bool(scores.min() >= 0 and np.allclose(scores.sum(-1), 1, atol=0.01))


def _right_tensors(
    version: Version, signature: Signature, request: StoredRequest, outputs: str | list[str] | None
) -> RightAnswer:
    with blaming("outputs"):
        expected = (
            read_expected(outputs, signature)
            if isinstance(outputs, str)
            else _chosen(_answer(version, request).outputs, outputs)
        )
    if not expected:
        raise BadRequest("an example must check at least one output")
    has_label = any(labels_of(value) is not None for value in expected.values())
    return RightAnswer(dumps(expected).decode(), has_label, usual_rule(expected.values()))


def _right_answer(
    version: Version, request: StoredRequest, outputs: str | list[str] | None
) -> RightAnswer:
    """The version is run in any case, as only that shows whether the request can be answered."""
    request.decode(target_of(version))  # This refuses most mistakes before the model is loaded.
    own = _answer(version, request).of_task
    assert own
    expected = json.loads(outputs) if isinstance(outputs, str) else own.value
    check_form(expected, own.value, "outputs")
    given = TaskAnswer.given(expected)
    return RightAnswer(
        json.dumps(expected), compare_answers(given, given).rows > 0, Check.TOLERANCE
    )


def _answer(version: Version, request: StoredRequest) -> ExampleAnswer:
    (answer,) = answers_of(Candidate.of(version), [request])
    if answer.error:
        raise BadRequest(answer.error)
    return answer


def _chosen(outputs: Tensors, names: list[str] | None) -> Mapping[str, Value | None]:
    for name in set(names or ()) - outputs.keys():
        raise BadRequest(f"there is no output {quote(name)}; {suggestion(name, outputs)}")
    return outputs if names is None else {name: outputs[name] for name in names}


def describe(example: Example) -> dict[str, object]:
    """A digest stands for the values, so that deleting an example deletes them."""
    values = hashlib.sha256(f"{example.inputs}{example.outputs}".encode()).hexdigest()[:12]
    return {"check": example.rule, "tolerance": example.tolerance, "values": values}


def next_name(version: Version) -> str:
    taken = set(version.model.examples.values_list("name", flat=True))
    return next(
        name for count in range(1, len(taken) + 2) if (name := f"example-{count}") not in taken
    )


def get_example(model: str, name: str) -> Example:
    example = get_model(model).examples.filter(name=check_name(name, "an example's name")).first()
    if example is None:
        raise NotFound(f"{quote(model)} has no example {quote(name)}")
    return example


def delete_example(actor: Caller, model: str, name: str) -> None:
    actor.require(Scope.MANAGE, model)
    with changing():
        example = get_example(model, name)
        record(actor, "delete example", example, describe(example))
        example.delete()
        _mark_changed(example.model)
