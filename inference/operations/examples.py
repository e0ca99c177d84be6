"""Saves and deletes a model's examples."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from django.db.models import Sum
from django.db.models.functions import Length

from inference.catalogue.callers import Caller
from inference.codecs.json.writer import dumps
from inference.codecs.sessions import SessionsExchange
from inference.errors import BadRequest, Conflict, NotFound, TooLarge, blaming
from inference.operations.changes import changing, record
from inference.operations.checks.evaluating import Candidate, answers_of, read_expected
from inference.operations.lookups import check_name, get_model
from inference.schema.comparison import labels_of
from inference.schema.element_types import BY_DTYPE
from inference.schema.option_kinds import Choice, Number
from inference.schema.signature import Signature, Value
from inference.wording import quote, size_text, suggestion
from models_app.models import DEFAULT_TOLERANCE, Check, Example, Model, Scope, Version, random_id

MOST_TEXT = 256 * 2**20  # for all of a model's examples, which every check loads at once
RULE = Choice(
    "By default `label` for a classifier, and otherwise `tolerance`.", tuple(Check.values)
)
TOLERANCE = Number("The largest absolute difference. By default 0.001.", highest=1e30)


def save_example(
    actor: Caller,
    version: Version,
    name: str,
    inputs: str,
    outputs: str | list[str] | None = None,
    rule: str | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    replace: bool = True,
) -> tuple[Example, bool]:
    """Saves an example that fits a version of its model, and says whether it is new.

    `outputs` is the right answer as JSON, or else the names (by default, all) of the outputs for
    which the version's own answer is taken to be right.
    """
    model = version.model
    actor.require(Scope.MANAGE, model.name)  # A key that may only upload must not lower the bar.
    check_name(name, "an example's name")
    tolerance = TOLERANCE.clean(tolerance, "tolerance")
    signature = Signature.from_json(version.signature)
    with blaming("inputs"):
        inputs = dumps(
            SessionsExchange(signature, inputs.encode(errors="surrogatepass")).tensors
        ).decode()
    with blaming("outputs"):
        expected = (
            read_expected(outputs, signature)
            if isinstance(outputs, str)
            else _answer(version, inputs, outputs)
        )
    if not expected:
        raise BadRequest("an example must check at least one output")
    has_label = any(labels_of(value) is not None for value in expected.values())
    rule = RULE.clean(rule or usual_rule(expected.values()), "check")
    if rule == Check.LABEL and not has_label:
        raise BadRequest("none of these outputs has a label or a row of scores; check a tolerance")
    text = dumps(expected).decode()
    fields = {"inputs": inputs, "outputs": text, "rule": rule, "tolerance": tolerance}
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
            known and _summary(known),
            _summary(example),
        )
    return example, is_new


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


def _answer(version: Version, inputs: str, names: list[str] | None) -> Mapping[str, Value | None]:
    (answer,) = answers_of(Candidate.of(version), [inputs])
    if answer.error:
        raise BadRequest(answer.error)
    for name in set(names or ()) - answer.outputs.keys():
        raise BadRequest(f"there is no output {quote(name)}; {suggestion(name, answer.outputs)}")
    return answer.outputs if names is None else {name: answer.outputs[name] for name in names}


def _summary(example: Example) -> dict[str, object]:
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
        record(actor, "delete example", example, _summary(example))
        example.delete()
        _mark_changed(example.model)
