"""Prints the figures as Markdown tables, beside their targets."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from benchmarks.cases import GPU_CASES, WIDE_CASES
from benchmarks.load import Timing

Results = dict[str, dict[str, Timing]]  # case -> contender -> timing


class Target(NamedTuple):
    cases: tuple[str, ...]
    ours: str
    theirs: str
    ratio: float


SMALL = ("tiny", "tabular1")
HEAVY = ("tabular1000", "resnet18", "minilm8x128")
TARGETS = (
    Target(SMALL, "json", "baseline", 3.7),
    Target(SMALL, "v2", "baseline", 3.2),
    Target(SMALL, "binary", "baseline", 3.2),
    Target(("echo",), "json", "baseline", 1.6),
    Target(("tabular1000",), "json", "baseline", 1.5),
    Target(("minilm1x16",), "json", "baseline", 2.2),
    Target(("resnet18", "minilm8x128"), "json", "baseline", 0.9),
    Target(("resnet18", "minilm8x128"), "json", "bare", 0.87),
    Target(HEAVY, "binary", "bare", 0.92),
    Target(("echo",), "binary", "baseline", 12),
    Target(HEAVY, "binary, 1 connection", "bare, 1 process", 0.8),
    *(Target(tuple(WIDE_CASES), ours, "baseline", 1.3) for ours in ("json", "v2", "binary")),
)
GPU_TARGETS = (
    Target((*GPU_CASES, "resnet18", "minilm8x128", "minilm1x16"), "binary", "bare", 0.9),
)
# Each is compared with the sessions API, under the same client.
PROTOCOL_RATIOS = {"v2": "json", "tcp, Python client": "http, Python client", "nginx": "json"}


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(map(line, [header, ["---"] * len(header), *rows])) + "\n"


def line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _ratio(timings: dict[str, Timing], ours: str, theirs: str) -> str:
    return (
        f"{timings[ours].rate / timings[theirs].rate:.2f}" if {ours, theirs} <= {*timings} else ""
    )


def rates(results: Results) -> str:
    names = list(dict.fromkeys(name for timings in results.values() for name in timings))
    rows = (
        [case, *(number(timings[name].rate) if name in timings else "" for name in names)]
        for case, timings in results.items()
    )
    return table(["Requests a second", *names], rows)


def ratios(results: Results) -> str:
    pairs = {"json": "baseline", **PROTOCOL_RATIOS}
    rows = []
    for case, timings in results.items():
        json = timings.get("json")
        latency = (
            [number(json.p50), number(json.p99), f"{json.p99 / json.p50:.1f}"]
            if json and json.p50
            else [""] * 3
        )
        rows.append([case, *(_ratio(timings, *pair) for pair in pairs.items()), *latency])
    header = [f"{ours} / {theirs}".replace(", Python client", "") for ours, theirs in pairs.items()]
    header = ["Ratios", *header, "json p50, ms", "p99, ms", "p99 / p50"]
    filled = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    lines = list(zip(*filled, strict=True))
    return table(lines[0], lines[1:]) if len(filled) > 1 else ""


def targets(results: Results, device: str) -> str:
    rows = []
    for target in GPU_TARGETS if device == "cuda" else TARGETS:
        for case in target.cases:
            if ratio := _ratio(results.get(case, {}), target.ours, target.theirs):
                verdict = "met" if float(ratio) >= target.ratio else "**missed**"
                rows.append(
                    [case, f"{target.ours} / {target.theirs}", f"{target.ratio:g}", ratio, verdict]
                )
    return table(["Case", "Ratio", "Target", "Measured", ""], rows)


def chart(results: Results) -> str:
    """Returns an SVG of each case's speed, as a multiple of the baseline's."""
    left, unit, row = 110, 90, 36
    colours = {"json": "#417690", "binary": "#e0a030"}
    longest = 5.5  # A longer bar is cut, and its label says how long it is.
    marks = []
    for at, (case, timings) in enumerate(results.items()):
        top = 40 + at * row
        marks.append(f'<text x="{left - 8}" y="{top + 18}" text-anchor="end">{case}</text>')
        for offset, (name, colour) in enumerate(colours.items()):
            if ratio := _ratio(timings, name, "baseline"):
                width, y = min(float(ratio), longest) * unit, top + offset * 14
                marks.append(
                    f'<rect x="{left}" y="{y}" width="{width:.0f}" height="13" fill="{colour}"/>'
                )
                marks.append(
                    f'<text x="{left + width + 5:.0f}" y="{y + 11}">{float(ratio):.1f}x</text>'
                )
    height = 50 + len(results) * row
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="680" height="{height}" '
            'font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            f'<text x="{left}" y="20">Requests a second over the FastAPI baseline (dashed): '
            f'<tspan fill="{colours["json"]}" font-weight="bold">JSON</tspan>, '
            f'<tspan fill="{colours["binary"]}" font-weight="bold">binary</tspan></text>',
            *marks,
            f'<path d="M{left + unit} 32V{height - 8}" stroke="black" stroke-dasharray="3"/>',
            "</svg>\n",
        ]
    )
