"""Stands in for convert.py's libraries. The "weights" are a zip of what it would write."""

import json
import os
import signal
import sys
import zipfile
from pathlib import Path

if len(sys.argv) > 1:
    work = Path(sys.argv[-1])
    job = json.loads((work / "job.json").read_text())
    given = sorted(each.name for each in (work / "original").iterdir())
    print(json.dumps({"variables": dict(os.environ), "files": given}), file=sys.stderr)
    zipfile.ZipFile(work / "original" / (job["weights"] or "vocab.txt")).extractall(work)
    if (work / "crash").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    sys.exit((work / "problem.txt").exists())
