"""make conformance [ARGS=PATTERN]"""

import re
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
from tqdm import tqdm

from benchmarks.report import table
from benchmarks.servers import ortsite
from inference.engine.onnx import runtime
from inference.system.resources import usable_cpus
from tests.conformance.cases import all_cases, bare_runtime_passes
from tests.conformance.running import PROTOCOLS, run_case
from tests.support.clients import Api
from tests.support.grpc_clients import Grpc


def main(pattern=""):
    cases = [case for case in all_cases() if re.search(pattern, case.name)]
    runnable = [case for case in cases if bare_runtime_passes(case)]
    print(
        f"ONNX {onnx.__version__} has {len(cases)} cases; "
        f"ONNX Runtime {runtime.VERSION} passes {len(runnable)}.\n"
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        ortsite(Path(folder, "data"), "--grpc-port", "0") as server,
        Api(server.url, server.key) as api,
        Grpc(server.port("grpc"), server.key) as grpc,
        ThreadPoolExecutor(usable_cpus()) as pool,
    ):
        results = list(
            tqdm(
                pool.map(lambda case: run_case(api, grpc, case), runnable),
                total=len(runnable),
                disable=None,
            )
        )
    counts = Counter(pair for outcomes in results for pair in outcomes.items())
    kinds = sorted({outcome for _, outcome in counts}, reverse=True)
    print(
        table(
            ["Cases", *PROTOCOLS.values()],
            ([kind, *(str(counts[each, kind]) for each in PROTOCOLS)] for kind in kinds),
        )
    )
    return any(kind.startswith("FAILED") for kind in kinds)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
