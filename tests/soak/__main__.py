"""make soak ARGS="..." """

import sys
import tempfile
from argparse import ArgumentParser
from contextlib import nullcontext
from pathlib import Path

from benchmarks.report import table
from tests.soak.running import LEAKS, soak
from tests.support.postgres import find_binaries, running_postgres

parser = ArgumentParser("make soak")
parser.add_argument("--minutes", type=float, default=30)
parser.add_argument("--plant-leak", choices=LEAKS, help="to see that it would be caught")
arguments = parser.parse_args()

with (
    tempfile.TemporaryDirectory() as folder,
    running_postgres() if find_binaries() else nullcontext() as postgres,
):
    database = {"DATABASE_URL": postgres.new_database()} if postgres else {}
    done = soak(Path(folder), arguments.minutes * 60, database, arguments.plant_leak)

rows = [[name, f"{count:,}"] for name, count in done.counts.items()]
rows += [[f"growth of one worker's {name}", f"{grown:+.1f}"] for name, grown in done.growth.items()]
print(
    table([f"{arguments.minutes:g} minutes", "Count"], [*rows, ["faults", str(len(done.faults))]])
)
print(*done.faults[:20], sep="\n")
sys.exit(bool(done.faults))
