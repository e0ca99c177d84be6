"""How an alias's shadow has compared with the alias's own version, over all hosts."""

from dataclasses import dataclass

import numpy as np

from inference.monitoring.cluster_status import ClusterStatus
from inference.system.counters import ShadowColumn


@dataclass(frozen=True)
class ShadowResults:
    compared: int
    dropped: int
    failed: int
    largest_difference: float | None
    labels_agree_percent: float | None
    main_ms: float | None
    shadow_ms: float | None


def shadow_results(counter_id: int) -> ShadowResults:
    row = ClusterStatus().totals()[counter_id]
    counts = row.tolist()
    compared, rows = counts[ShadowColumn.COMPARED], counts[ShadowColumn.ROWS]
    largest = float(row[ShadowColumn.LARGEST_DIFFERENCE].view(np.float64))
    return ShadowResults(
        compared,
        counts[ShadowColumn.DROPPED],
        counts[ShadowColumn.FAILED],
        largest if compared else None,
        100 * counts[ShadowColumn.AGREEING] / rows if rows else None,
        counts[ShadowColumn.MAIN_NS] / compared / 1e6 if compared else None,
        counts[ShadowColumn.SHADOW_NS] / compared / 1e6 if compared else None,
    )
