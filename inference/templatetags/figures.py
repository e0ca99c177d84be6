"""Numbers as the admin's pages show them. None is a dash."""

from django import template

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
