"""make soak ARGS="..." """

import sys
import tempfile
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from benchmarks.report import table
from tests.soak.neighbour import soak_beside_a_hostile_key
from tests.soak.running import LEAKS, leaks, soak
from tests.support.postgres import find_binaries, running_postgres


def report(name, run, folder, minutes, database):
    """Prints what one soak has found, and returns the number of its faults."""
    done = run(folder, minutes * 60, database)
    faults = list(dict.fromkeys([*done.faults, *leaks(done.growth)]))
    rows = [[what, f"{count:,}"] for what, count in sorted(done.counts.items())]
    rows += [[f"growth of a worker's {what}", f"{by:+.1f}"] for what, by in done.growth.items()]
    text = table([f"{name}, {minutes:g} minutes", "Count"], [*rows, ["faults", str(len(faults))]])
    print(text, *faults[:20], sep="\n", flush=True)
    return len(faults)


def main():
    parser = ArgumentParser("make soak")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--only", choices=("changes", "neighbour"), help="by default, both at once")
    parser.add_argument("--plant-leak", choices=LEAKS, help="to see that it would be caught")
    arguments = parser.parse_args()
    soaks = {
        "changes": partial(soak, leak=arguments.plant_leak),
        "neighbour": soak_beside_a_hostile_key,
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        running_postgres() if find_binaries() else nullcontext() as postgres,
        ProcessPoolExecutor(len(soaks)) as pool,
    ):
        running = []
        for name in [arguments.only] if arguments.only else soaks:
            database = {"DATABASE_URL": postgres.new_database()} if postgres else {}
            place = Path(folder), arguments.minutes, database
            running.append(pool.submit(report, name, soaks[name], *place))
        faults = sum(each.result() for each in running)
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
