"""What tracing costs tiny, where a call has the least other work."""

import statistics
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from benchmarks import load, models, servers
from benchmarks.cases import CASES, make_request
from benchmarks.collector import collecting
from benchmarks.comparison import CONNECTIONS
from benchmarks.scale import Row, client_for

ROUNDS = 15
SECONDS = 1
OFF, SOME, ALL = "off", "one call in 100", "every call"
SAMPLERS = {SOME: ("parentbased_traceidratio", "0.01"), ALL: ("always_on", "")}


class Figures(NamedTuple):
    rate: float
    cpu: float  # the workers' microseconds for each call


def measure_tracing(model_dir: Path, folder: Path) -> Iterator[Row]:
    """The machine's speed drifts, so the servers take short turns, and each turn gives a ratio."""
    with ExitStack() as stack:
        collector = stack.enter_context(collecting())
        settings: dict[str, dict[str, str]] = {OFF: {}} | {
            name: collector.variables
            | {"OTEL_TRACES_SAMPLER": sampler, "OTEL_TRACES_SAMPLER_ARG": ratio}
            for name, (sampler, ratio) in SAMPLERS.items()
        }
        running = {}
        for at, (name, variables) in enumerate(settings.items()):
            starting = servers.ortsite(folder / f"tracing{at}", environment=variables)
            running[name] = stack.enter_context(starting)
            with client_for(running[name]) as client:
                tiny = models.ensure(model_dir, "tiny").read_bytes()
                client.put("/api/models/tiny/versions/1", content=tiny)
        for name, has_parents, rounds in (
            (SOME, False, ROUNDS),
            (SOME, True, ROUNDS),
            (ALL, True, 3),
        ):
            collector.requests.clear()
            pairs = _take_turns(running[OFF], running[name], has_parents, rounds)
            if not collector.spans():
                raise RuntimeError(f"no span arrived:\n{running[name].log.read_text()}")
            what = f"Tracing {name}, {'with' if has_parents else 'without'} a traceparent"
            for field, unit in ("rate", "calls a second"), ("cpu", "workers' µs a call"):
                values = [(getattr(off, field), getattr(on, field)) for off, on in pairs]
                without, traced = map(statistics.median, zip(*values, strict=True))
                ratio = statistics.median(on / off for off, on in values)
                yield f"{what}: {unit}, off and on", f"{without:,.1f}, {traced:,.1f}: {ratio:.3f}"


def _take_turns(
    off: servers.Ortsite, on: servers.Ortsite, has_parents: bool, rounds: int
) -> list[tuple[Figures, Figures]]:
    pairs = []
    for at in range(rounds + 1):  # The first one warms them.
        if at % 2:
            pairs.append((_time(off, has_parents), _time(on, has_parents)))
        else:
            traced = _time(on, has_parents)
            pairs.append((_time(off, has_parents), traced))
    return pairs[1:]


def _time(server: servers.Ortsite, has_parents: bool) -> Figures:
    request = make_request("json", "tiny", "1", CASES["tiny"].make_tensors())
    headers, before = {"Authorization": f"Bearer {server.key}"}, _cpu_seconds(server)
    timing = load.wrk(server.url, request, headers, CONNECTIONS, SECONDS, unique_heads=has_parents)
    return Figures(timing.rate, (_cpu_seconds(server) - before) * 1e6 / (timing.rate * SECONDS))


def _cpu_seconds(server: servers.Ortsite) -> float:
    return sum(sum(worker.cpu_times()[:2]) for worker in server.workers())
