"""make soak ARGS="..." """

import sys
import tempfile
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from tests.soak.neighbour import soak_beside_a_hostile_key
from tests.soak.running import LEAKS, report, soak
from tests.support.postgres import find_binaries, running_postgres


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
