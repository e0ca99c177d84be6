"""How far a trial's answers are from the original's."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from inference.codecs.exchange import Target
from inference.errors import LoadFailed
from inference.schema.comparison import Difference
from inference.tasks.heads import EMBEDDING_NAME
from inference.tasks.table import supported


class Accuracy(NamedTuple):
    worst_cosine: float
    mean_cosine: float
    largest_error: float
    top_class_percent: float | None


def summarise(differences: Sequence[Difference], target: Target) -> Accuracy:
    """Takes the difference for each input."""
    largest = max(each.largest for each in differences)
    if not math.isfinite(largest):
        raise LoadFailed("its outputs have other shapes, or numbers that are not finite")
    rows = 0 if _embeds(target) else sum(each.rows for each in differences)
    cosines = [min(each.cosine, 1) for each in differences]
    agreeing = 100 * sum(each.agreeing for each in differences) / rows if rows else None
    return Accuracy(min(cosines), statistics.fmean(cosines), largest, agreeing)


def _embeds(target: Target) -> bool:
    """An embedding's largest number is no class."""
    settings = target.task_settings
    if tasks := supported(settings):
        return any(task.embeds(settings[task.name]) for task in tasks)
    return any(map(EMBEDDING_NAME.search, target.signature.output_names))
