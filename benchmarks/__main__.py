"""make bench ARGS="..." """

import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tqdm import tqdm

from benchmarks import feeding, models, report, servers
from benchmarks.cases import CASES, GPU_CASES, WIDE_CASES
from benchmarks.comparison import CONNECTIONS, Bench, Comparison
from benchmarks.grpc import comparison as grpc
from benchmarks.housekeeping import measure_housekeeping
from benchmarks.inputs.running import PARTS, measure_inputs
from benchmarks.inputs.timing import HEADINGS as INPUTS_HEADINGS
from benchmarks.load import Timing
from benchmarks.neighbours import measure_neighbours
from benchmarks.optimising import measure_optimising
from benchmarks.pipelines import measure_pipelines
from benchmarks.registry import measure_registry
from benchmarks.scale import Row, measure_beside, measure_scale
from benchmarks.scoring import measure_scoring
from benchmarks.sentences import measure_sentences
from benchmarks.sharing import measure_sharing
from benchmarks.start_up import measure_start_up
from benchmarks.strain import measure_strain
from benchmarks.tracing import measure_tracing
from inference.engine.onnx import runtime
from inference.system.resources import usable_cpus

MODEL_DIR = servers.ROOT / ".bench" / "models"
ALL_CASES = CASES | WIDE_CASES | GPU_CASES


def parse_arguments() -> Namespace:
    parser = ArgumentParser("make bench", description=f"The models are kept in {MODEL_DIR}.")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(ALL_CASES)}")
    parser.add_argument("--wide", action="store_true", help="other types, shapes and sizes")
    parser.add_argument("--scale", action="store_true", help="memory, loading, uploads and lists")
    parser.add_argument(
        "--housekeeping",
        action="store_true",
        help="only the last part of --scale: scrapes and backups",
    )
    parser.add_argument(
        "--database-url", metavar="URL", help="an empty Postgres database for that part to fill"
    )
    parser.add_argument("--start-up", action="store_true", help="with one model, and with many")
    parser.add_argument("--registry", action="store_true", help="remote commands, and transfers")
    parser.add_argument("--beside", action="store_true", help="only --scale's tiny beside MiniLM")
    parser.add_argument("--strain", action="store_true", help="overload, and too many models")
    parser.add_argument("--neighbours", action="store_true", help="only --strain's hostile part")
    parser.add_argument("--sharing", action="store_true", help="isolation, and fair queues")
    parser.add_argument("--pipelines", action="store_true", help="what a step adds, on tiny")
    parser.add_argument("--tracing", action="store_true", help="what it costs, on tiny")
    parser.add_argument("--inputs", action="store_true", help="see `make bench-inputs`")
    parser.add_argument(
        "--parts", nargs="+", choices=PARTS, default=list(PARTS), help="only these, of --inputs"
    )
    parser.add_argument("--sentences", action="store_true", help="one a request, and all in one")
    parser.add_argument("--grpc", action="store_true", help="beside grpcio; it needs h2load")
    parser.add_argument("--optimise", action="store_true", help="ResNet-50 and MiniLM, made faster")
    parser.add_argument(
        "--scoring", type=int, nargs="?", const=10_000_000, metavar="ROWS",
        help="`ortsite score`, and CSV beside MLflow (default: ten million)",
    )  # fmt: skip
    parser.add_argument("--simulated-gpu", action="store_true", help="how busy the cores keep one")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--seconds", type=int, default=3, help="the shortest run (default: 3)")
    parser.add_argument("--rounds", type=int, default=3, help="the median counts (default: 3)")
    parser.add_argument(
        "--connections", type=int, default=CONNECTIONS, help=f"(default: {CONNECTIONS})"
    )
    parser.add_argument("--only", default="", metavar="A+B", help="only these columns")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg")
    parser.add_argument(
        "--peer",
        nargs=3,
        action="append",
        default=[],
        metavar=("NAME", "json|v2|binary", "URL"),
        help="a running server that has each model as version 1; json is the sessions API",
    )
    arguments = parser.parse_args()
    for unknown in set(arguments.cases) - set(ALL_CASES):
        parser.error(f"there is no case {unknown!r}")
    # A report on a GPU must not wait for it, and so has a client of our own send the load.
    has_own_client = arguments.device == "cuda" and arguments.only and not arguments.peer
    if arguments.grpc and not servers.find_program("h2load"):
        parser.error("h2load is needed: apt-get install nghttp2-client")
    if not servers.find_program("wrk") and not (has_own_client or arguments.grpc):
        parser.error("wrk is needed: apt-get install wrk")
    return arguments


def compare(arguments: Namespace, folder: Path) -> Iterator[tuple[str, dict[str, Timing]]]:
    usual = CASES if arguments.device == "cpu" else GPU_CASES
    names = arguments.cases or list(WIDE_CASES if arguments.wide else usual)
    columns = arguments.only.split("+") if arguments.only else ["baseline", "nginx"]
    paths = {name: models.ensure(MODEL_DIR, ALL_CASES[name].model) for name in names}
    on_cpu = {"CUDA_VISIBLE_DEVICES": ""} if arguments.device == "cpu" else {}
    with ExitStack() as stack:
        server = stack.enter_context(
            servers.ortsite(folder / "data", "--tcp-port", "0", environment=on_cpu)
        )
        processes = usable_cpus() if on_cpu else 2
        variables = {"MODEL_DIR": str(MODEL_DIR), "DEVICE": arguments.device}
        baseline = None
        if any("baseline" in column for column in columns):
            baseline = stack.enter_context(
                servers.uvicorn("benchmarks.baseline:app", processes, variables, folder / "log")
            )

        def behind_nginx(column: str, url: str | None) -> str | None:
            if not (url and column in columns and servers.find_program("nginx")):
                return None
            return stack.enter_context(servers.nginx(int(url.rpartition(":")[2]))).url

        bench = Bench(
            server,
            baseline,
            behind_nginx("nginx", server.url),
            behind_nginx("nginx, baseline", baseline),
            {name: (protocol, url.rstrip("/")) for name, protocol, url in arguments.peer},
            arguments.device,
            arguments.seconds,
            arguments.rounds,
            arguments.connections,
        )
        for name in tqdm(names, file=sys.stderr, unit="case", disable=None):
            yield name, Comparison(bench, ALL_CASES[name], paths[name]).run(arguments.only)
            while bench.notes:
                tqdm.write(f"{bench.notes.pop()}\n")


def main() -> None:
    arguments = parse_arguments()
    print(f"ONNX Runtime {runtime.VERSION} on {arguments.device}, with {usable_cpus()} CPUs\n")
    with tempfile.TemporaryDirectory() as folder:
        if arguments.inputs:
            timing = arguments.seconds, arguments.rounds
            print(report.table(INPUTS_HEADINGS, []), end="")
            for row in measure_inputs(arguments.parts, MODEL_DIR, Path(folder), *timing):
                print(report.line(row), flush=True)
            return
        if arguments.sentences:
            measured = measure_sentences(Path(folder), arguments.seconds, arguments.rounds)
            print(report.table(["What", "Measured"], measured))
            return
        if arguments.grpc:
            load = arguments.seconds, arguments.rounds, arguments.connections
            print(report.table(grpc.HEADINGS, grpc.measure_grpc(MODEL_DIR, Path(folder), *load)))
            return
        if arguments.optimise:
            gains = measure_optimising(MODEL_DIR, Path(folder), arguments.seconds, arguments.rounds)
            print(report.table(["What", "Measured"], gains))
            return
        if arguments.simulated_gpu:
            timing = arguments.seconds, arguments.rounds
            fed = feeding.measure_feeding(MODEL_DIR, Path(folder), *timing)
            print(report.table(feeding.HEADINGS, fed))
            return
        housekeeping = partial(measure_housekeeping, database_url=arguments.database_url)
        parts: dict[Callable[[Path, Path], Iterator[Row]], bool] = {
            measure_scale: arguments.scale,
            housekeeping: arguments.scale or arguments.housekeeping,
            measure_start_up: arguments.start_up,
            measure_registry: arguments.registry,
            measure_beside: arguments.beside,
            measure_strain: arguments.strain,
            measure_neighbours: arguments.neighbours,
            measure_sharing: arguments.sharing,
            measure_pipelines: arguments.pipelines,
            measure_tracing: arguments.tracing,
            partial(measure_scoring, rows=arguments.scoring): bool(arguments.scoring),
        }
        if chosen := [measure for measure, is_chosen in parts.items() if is_chosen]:
            figures = (row for measure in chosen for row in measure(MODEL_DIR, Path(folder)))
            print(report.table(["What", "Measured"], figures))
            return
        results: report.Results = {}
        try:
            results.update(compare(arguments, Path(folder)))
        finally:  # What was measured before a failure or an interruption is still of use.
            targets = report.targets(results, arguments.device)
            print(report.rates(results), report.ratios(results), targets, sep="\n")
    if arguments.chart:
        arguments.chart.write_text(report.chart(results))


if __name__ == "__main__":
    main()
