"""Requests, errors and latency over time, as the shapes of two SVG charts."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
from django.http import HttpRequest
from django.utils import timezone

from inference.system.counters import BUCKET_NS, percentile
from inference.templatetags.figures import count, duration
from models_app.models import Usage, Version

# A span's name -> the minutes in one bar.
SPANS = {"hour": 1, "day": 24, "week": 168}
BARS = 60
HEIGHT = 100


def charts_context(request: HttpRequest, version: Version | None) -> dict[str, Any]:
    """Returns the charts of one version, or of all."""
    span = request.GET["span"] if request.GET.get("span") in SPANS else "hour"
    step = SPANS[span] * 60
    first = int(timezone.now().timestamp() // step) - BARS + 1
    starts = [datetime.fromtimestamp((first + bar) * step, UTC) for bar in range(BARS)]
    table = np.zeros((BARS, 3 + len(BUCKET_NS)), np.int64)
    usage = Usage.objects.filter(version=version, minute__gte=starts[0])
    for minute, requests, errors, latencies in usage.values_list(
        "minute", "requests", "errors", "latencies"
    ):
        table[min(int(minute.timestamp() // step) - first, BARS - 1)] += [
            requests,
            errors,
            *latencies,
        ]
    style = "%H:%M" if span != "week" else "%a %H:%M"
    times, total = [start.strftime(style) for start in starts], table.sum(0)
    return {
        "span": span,
        "spans": list(SPANS),
        "times": [times[0], times[BARS // 2], "now"],
        "per": "minute" if step == 60 else f"{SPANS[span]} minutes",
        "totals": {
            "requests": total[0],
            "errors": total[1],
            "p50": percentile(total[2:], 0.5),
            "p99": percentile(total[2:], 0.99),
        },
        "traffic": _traffic(table[:, 0].tolist(), table[:, 1].tolist(), times),
        "latency": _latency(
            {
                name: [percentile(row[2:], share) for row in table]
                for name, share in (("p50", 0.5), ("p99", 0.99))
            },
            times,
        ),
    }


def _ceiling(highest: float) -> float:
    """Returns the next round number up."""
    power = 10.0 ** math.floor(math.log10(highest))
    return next(power * step for step in (1, 2, 4, 6, 8, 10) if power * step >= highest)


def _traffic(
    requests: Sequence[int], errors: Sequence[int], times: Sequence[str]
) -> dict[str, Any]:
    top = _ceiling(max(*requests, 2))

    def height(value: int) -> float:
        least = 1.5 if value else 0  # One error must still show.
        return round(max(HEIGHT * value / top, least), 2)

    bars = [
        {
            "at": at,
            "all": height(all_),
            "errors": height(failed),
            "title": f"{time} UTC: {all_:,} requests, {failed:,} errors",
        }
        for at, (all_, failed, time) in enumerate(zip(requests, errors, times, strict=True))
        if all_
    ]
    return {"bars": bars, "scale": [count(top), count(top / 2), "0"]}


def _latency(series: dict[str, list[float | None]], times: Sequence[str]) -> dict[str, Any]:
    top = _ceiling(max(filter(None, series["p99"]), default=0.001))
    lines = {}
    for name, values in series.items():
        # No requests break the line. Each point is also a dot, or a lone one would vanish.
        lines[name] = " ".join(
            f"{'L' if at and values[at - 1] else 'M'}{at + 0.5} {HEIGHT * value / top:.2f}h0"
            for at, value in enumerate(values)
            if value
        )
    points = zip(times, series["p50"], series["p99"], strict=True)
    titles = [
        (at, f"{time} UTC: p50 {duration(p50)}, p99 {duration(p99)}")
        for at, (time, p50, p99) in enumerate(points)
        if p50
    ]
    return {"lines": lines, "titles": titles, "scale": [duration(top), duration(top / 2), "0"]}
