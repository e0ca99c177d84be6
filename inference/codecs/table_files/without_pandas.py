"""Keeps pandas out of a process that only reads and writes files.

Wherever it is installed, pyarrow imports it just to ask whether a list is a data frame. That takes
half a second and 50 MiB.
"""

import sys


class _Refuser:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def refuse_pandas() -> None:
    sys.meta_path.insert(0, _Refuser)
