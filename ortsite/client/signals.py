"""Lets a command that is told to end, as a cancelled CI job is, remove its unfinished files."""

import signal
import sys


def unwind_on_signals() -> None:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) is not signal.SIG_IGN:  # as under nohup
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
