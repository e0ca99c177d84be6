"""Requests, errors and latency over time, as the shapes of SVG charts."""

import math
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone

from inference.system.counters import BUCKET_NS, percentile
from inference.system.pacing import paced
from inference.templatetags.figures import bucket, count, duration
from models_app.models import ApiKey, KeyUsage, Usage, Version

# A span's name -> the minutes in one bar.
SPANS = {"hour": 1, "day": 24, "week": 168}
BARS = 60
HEIGHT = 100
KEY_COUNTS = ("requests", "errors", "refusals")


def charts_context(request: HttpRequest, version: Version | None) -> dict[str, Any]:
    """Returns the charts of one version, or of all."""
    span = _Span(request)
    table = np.zeros((BARS, 3 + len(BUCKET_NS)), np.int64)
    usage = Usage.objects.filter(version=version)
    for bar, (requests, errors, latencies) in span.read(usage, "requests", "errors", "latencies"):
        table[bar] += [requests, errors, *latencies]
    total = table.sum(0)
    return {
        **span.context(),
        "totals": {
            "requests": total[0],
            "errors": total[1],
            "p50": percentile(total[2:], 0.5),
            "p99": percentile(total[2:], 0.99),
        },
        "traffic": _traffic(table[:, 0].tolist(), table[:, 1].tolist(), span.times, "errors"),
        "latency": _latency(
            {
                name: [percentile(row[2:], share) for row in paced(table)]
                for name, share in (("p50", 0.5), ("p99", 0.99))
            },
            span.times,
        ),
    }


def key_charts_context(request: HttpRequest, key: ApiKey) -> dict[str, Any]:
    span = _Span(request)
    table = np.zeros((BARS, 3), np.int64)
    for bar, counts in span.read(KeyUsage.objects.filter(key=key), *KEY_COUNTS):
        table[bar] += counts
    requests, errors, refusals = table.T.tolist()
    return {
        **span.context(),
        "totals": dict(zip(KEY_COUNTS, table.sum(0), strict=True)),
        "traffic": _traffic(requests, errors, span.times, "errors"),
        "limited": _traffic(requests, refusals, span.times, "refused"),
    }


class _Span:
    """The stretch of time that a page's charts show."""

    def __init__(self, request: HttpRequest) -> None:
        self.name = request.GET["span"] if request.GET.get("span") in SPANS else "hour"
        self._step = SPANS[self.name] * 60
        self._first = int(timezone.now().timestamp() // self._step) - BARS + 1
        starts = [
            datetime.fromtimestamp((self._first + at) * self._step, UTC) for at in range(BARS)
        ]
        self._start = starts[0]
        style = "%H:%M" if self.name != "week" else "%a %H:%M"
        self.times = [start.strftime(style) for start in starts]

    def read(self, usage: QuerySet[Any], *fields: str) -> Iterator[tuple[int, list[Any]]]:
        """Yields each minute's bar, and its values of these fields."""
        rows = usage.filter(minute__gte=self._start).values_list("minute", *fields)
        for minute, *values in paced(rows.iterator(200)):
            yield min(int(minute.timestamp() // self._step) - self._first, BARS - 1), values

    def context(self) -> dict[str, Any]:
        return {
            "span": self.name,
            "spans": list(SPANS),
            "times": [self.times[0], self.times[BARS // 2], "now"],
            "per": "minute" if self._step == 60 else f"{SPANS[self.name]} minutes",
        }


def _ceiling(highest: float) -> float:
    """Returns the next round number up."""
    power = 10.0 ** math.floor(math.log10(highest))
    return next(power * step for step in (1, 2, 4, 6, 8, 10) if power * step >= highest)


def _traffic(
    requests: Sequence[int], errors: Sequence[int], times: Sequence[str], noun: str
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
            "title": f"{time} UTC: {all_:,} requests, {failed:,} {noun}",
        }
        for at, (all_, failed, time) in enumerate(zip(requests, errors, times, strict=True))
        if all_
    ]
    return {"bars": bars, "noun": noun, "scale": [count(top), count(top / 2), "0"]}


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
        (at, f"{time} UTC: p50 {bucket(p50)}, p99 {bucket(p99)}")
        for at, (time, p50, p99) in enumerate(points)
        if p50
    ]
    return {"lines": lines, "titles": titles, "scale": [duration(top), duration(top / 2), "0"]}
