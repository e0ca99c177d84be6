"""The command's arguments. Every command builds its parser, so this imports next to nothing."""

from argparse import ArgumentParser
from pathlib import Path

from ortsite.flag_values import seconds, whole


def add_arguments(score: ArgumentParser) -> None:
    score.set_defaults(run="ortsite.scoring.command:run")
    score.add_argument("name", metavar="NAME[:VERSION]")
    score.add_argument("input", type=Path, metavar="IN", help="CSV, Parquet, Arrow, or a .txt")
    score.add_argument("output", type=Path, metavar="OUT", help="a .csv, .tsv, .parquet or .arrow")
    keeping = score.add_mutually_exclusive_group()
    keeping.add_argument(
        "--keep", nargs="+", action="extend", default=[], metavar="COLUMN",
        help="copy these to the output",
    )  # fmt: skip
    keeping.add_argument("--keep-all", action="store_true", help="copy every column")
    score.add_argument(
        "--decimal", choices=("point", "comma"), help="(default: the mark that the file shows)"
    )
    score.add_argument("--encoding", metavar="NAME", help="of CSV (default: utf-8)")
    score.add_argument("--column", metavar="NAME", help="that has the texts (default: text)")
    score.add_argument("--parameters", default="{}", metavar="JSON", help="of a task for texts")
    score.add_argument(
        "--rows-per-run", type=whole(1, 2**20), metavar="N",
        help="the most rows that the model is given at once",
    )  # fmt: skip
    score.add_argument(
        "--allow-formulas", action="store_true",
        help="in CSV, put no apostrophe before a text that a spreadsheet would run",
    )  # fmt: skip
    score.add_argument(
        "--retry-seconds", type=seconds, default=300, metavar="S",
        help="for which a server may refuse every call (default: 300)",
    )  # fmt: skip
