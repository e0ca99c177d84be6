"""Numbers and phrases as the admin's pages show them. None is a dash."""

from bisect import bisect_left

from django import template
from django.utils.html import format_html_join
from django.utils.safestring import mark_safe

from inference.system.counters import BUCKET_NS
from inference.wording import size_text

register = template.Library()
register.filter("size", size_text)
NONE = "\N{EN DASH}"


@register.filter
def count(value: float) -> str:
    return f"{value:,.0f}" if value < 1e7 else f"{value / 1e6:,.0f}M"


@register.filter
def duration(seconds: float | None) -> str:
    if seconds is None:
        return NONE
    return (
        f"{seconds:.3g} s"
        if seconds >= 0.9995
        else f"{seconds * 1000:.{3 if seconds >= 0.001 else 2}g} ms"
    )


@register.filter
def bucket(seconds: float | None) -> str:
    """Only a percentile's bucket is known, and a figure within it may be above every call."""
    if seconds is None:
        return NONE
    at = bisect_left(BUCKET_NS, round(seconds * 1e9))
    if at == 0:
        return f"under {duration(BUCKET_NS[0] / 1e9)}"
    low = duration(BUCKET_NS[at - 1] / 1e9)
    if at == len(BUCKET_NS):
        return f"over {low}"
    high = duration(BUCKET_NS[at] / 1e9)
    return f"{low.removesuffix(high[high.index(' ') :])}\N{EN DASH}{high}"


@register.filter
def milliseconds(value: float | None) -> str:
    return duration(value and value / 1000)


@register.filter
def percent(value: float | None) -> str:
    return NONE if value is None else f"{value:.4g}%"


@register.filter
def difference(value: float | None) -> str:
    if value == float("inf"):
        return "shapes differ, or not finite"
    return NONE if value is None else f"{value:.3g}"


@register.filter
def with_code(text: object) -> str:
    """Messages are also printed in terminals, and so have their commands between backticks."""
    pieces = [*str(text).split("`"), ""]
    spans = format_html_join("", "{}<code>{}</code>", zip(pieces[::2], pieces[1::2], strict=False))
    return mark_safe(spans.removesuffix("<code></code>"))
