"""Finds versions by their notes, and changes by what they were about."""

import math
import operator
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

from django.db.models import Q, QuerySet, TextField, Value
from django.db.models.functions import Concat, StrIndex, Substr

from inference.catalogue.callers import Caller
from inference.errors import BadRequest
from inference.operations.keys import require_manager
from inference.schema.notes import NAME, read_number
from inference.system.pacing import paced
from inference.wording import quote
from models_app.models import Change, Scope, Version

OPERATORS: dict[str, Callable[[float, float], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}
CONDITION = re.compile(rf"\s*({NAME})\s*(?:({'|'.join(OPERATORS)})(.*))?")
ORDER = re.compile(rf"oldest|newest|(?:highest|lowest):{NAME}")
# The last word of each action whose target is a model, or begins with its name and a slash.
ABOUT_MODELS = ("model", "version", "session", "settings", "alias", "example", "optimisation")

type Rank = tuple[float, int]  # A version's place in an order. No two are the same.


@dataclass(frozen=True)
class Condition:
    """A tag or a metric that a version must have, and perhaps what its value must be."""

    name: str
    test: Callable[[Any, Any], bool] | None = None
    value: object = None

    @classmethod
    def on_tag(cls, text: str) -> Self:
        match = CONDITION.fullmatch(text)
        if not match or match[2] not in (None, "="):
            raise BadRequest(f"tag: expected NAME or NAME=VALUE, got {quote(text)}")
        return cls(match[1], operator.eq, match[3].strip()) if match[2] else cls(match[1])

    @classmethod
    def on_metric(cls, text: str) -> Self:
        match = CONDITION.fullmatch(text)
        if not match:
            raise BadRequest(f"metric: expected NAME, or such as auc>=0.9, got {quote(text)}")
        if not match[2]:
            return cls(match[1])
        bound = read_number(match[3].strip(), f"metric {quote(match[1])}")
        return cls(match[1], lambda value, _: OPERATORS[match[2]](float(value), bound))

    def holds(self, values: dict[str, Any]) -> bool:
        return self.name in values and (not self.test or self.test(values[self.name], self.value))


def find_versions(
    versions: QuerySet[Version],
    search: str = "",
    tags: Sequence[str] = (),
    metrics: Sequence[str] = (),
    order: str = "oldest",
) -> list[Rank]:
    """Returns the ranks of those that match, in order. `id_of` gives a rank's version.

    It matches in Python, as the two databases differ on JSON's keys and on letter case.
    """
    if not ORDER.fullmatch(order):
        raise BadRequest(
            f"order: expected oldest, newest, highest:METRIC or lowest:METRIC, got {quote(order)}"
        )
    words, (way, _, metric) = search.casefold().split(), order.partition(":")
    on_tags, on_metrics = [*map(Condition.on_tag, tags)], [*map(Condition.on_metric, metrics)]
    rows = versions.values_list(
        "id", "tags", "metrics", "model__name", "label", "description", "source", "digest"
    )
    ranks = []
    for pk, own_tags, own_metrics, *texts, digest in paced(rows.iterator(100)):
        text = " ".join([*texts, *own_tags, *own_tags.values(), *own_metrics]).casefold()
        if (
            all(word in text or _begins(digest, word) for word in words)
            and all(each.holds(own_tags) for each in on_tags)
            and all(each.holds(own_metrics) for each in on_metrics)
        ):
            sign = -1 if way == "highest" else 1
            place = sign * float(own_metrics[metric]) if metric in own_metrics else math.inf
            ranks.append((place if metric else 0.0, pk if way == "oldest" else -pk))
    return sorted(ranks)


def _begins(digest: str, word: str) -> bool:
    """A short word, such as a label, would begin some digests by chance."""
    return len(word) >= 8 and digest.startswith(word)


def id_of(rank: Rank) -> int:
    return abs(rank[1])


def visible_changes(actor: Caller, model: str | None = None) -> QuerySet[Change]:
    """A key that is narrowed in any way cannot see all keys, so it sees no changes of access."""
    require_manager(actor)
    changes = Change.objects.all()
    if model is not None:
        actor.require(Scope.MANAGE, model)
        return _about_models(changes, [model])
    if actor.models:
        return _about_models(changes, actor.models)
    if actor.limits or actor.expires < math.inf:
        return changes.filter(ending_in((*ABOUT_MODELS, "preset")))
    return changes


def _about_models(changes: QuerySet[Change], names: Collection[str]) -> QuerySet[Change]:
    # SQLite's `startswith` ignores letter case, and would take `Churn` for `churn`.
    slash = StrIndex(Concat("target", Value("/"), output_field=TextField()), Value("/"))
    named = changes.alias(model=Substr("target", 1, slash - 1, output_field=TextField()))
    return named.filter(ending_in(ABOUT_MODELS), model__in=names)


def ending_in(nouns: Sequence[str]) -> Q:
    return Q(*(Q(action__endswith=f" {noun}") for noun in nouns), _connector=Q.OR)
