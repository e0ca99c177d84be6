"""Has the converter carry out a plan, checks what it makes, and keeps that for the next time."""

import hashlib
import json
import os
import shutil
import signal
import sys
from dataclasses import asdict
from pathlib import Path

from django.conf import settings

from inference.errors import BadRequest
from inference.system import lfs
from inference.system.child import call_in_child
from inference.wording import shorten
from ortsite.hub.environment import CONVERTER, Environment
from ortsite.hub.plans import Plan
from ortsite.hub.repository import Repository

SCRIPT = CONVERTER / "convert.py"
COMPARE = "ortsite.hub.comparison:compare"
# The converter gets these variables and no others, so it has no token and no key of the server's.
INHERITED = ("PATH", "HOME", "USER", "TMPDIR", "LANG", "LD_LIBRARY_PATH", "OMP_NUM_THREADS")
VARIABLES = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "USE_HUB_KERNELS": "0",
    "TORCH_FORCE_WEIGHTS_ONLY_LOAD": "1",
    "CUDA_VISIBLE_DEVICES": "",
}


def convert(repository: Repository, plan: Plan, environment: Environment) -> Path:
    """Returns a folder with the files that the plan makes."""
    job = json.dumps(asdict(plan))
    recipe = f"{repository.name}{repository.commit}{job}{environment.edition}{SCRIPT.read_text()}"
    key = hashlib.sha256(recipe.encode()).hexdigest()[:16]
    kept = environment.folder / "exports" / f"{repository.name.replace('/', '--')}-{key}"
    if not kept.exists():
        with environment.held():
            if not kept.exists():  # Whoever held it may have been converting the same model.
                print(f"Converting {plan.purpose}.", file=sys.stderr)
                environment.prepare()
                _convert(repository, plan, job, environment, kept)
                return kept
    print(f"Using the earlier conversion in {kept}", file=sys.stderr)
    return kept


def _convert(
    repository: Repository, plan: Plan, job: str, environment: Environment, kept: Path
) -> None:
    work = environment.folder / "work"
    shutil.rmtree(work, ignore_errors=True)  # A command that was killed has left it.
    try:
        for name, place in plan.files.items():
            file, link = repository.download(place), work / "original" / name
            lfs.refuse_pointer(file, place)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file.absolute())
        (work / "job.json").write_text(job)
        _run_script(environment, work)
        _compare(plan, work)
        kept.parent.mkdir(exist_ok=True)
        os.sync()  # What is kept is trusted from now on, even after a power cut.
        (work / "export").rename(kept)
    finally:
        shutil.rmtree(work, ignore_errors=True)


def _run_script(environment: Environment, work: Path) -> None:
    variables = {name: os.environ[name] for name in INHERITED if name in os.environ} | VARIABLES
    log, problem = environment.folder / "convert.log", work / "problem.txt"
    with log.open("wb") as output:
        status = environment.run(SCRIPT, work, variables=variables, log=output)
    if status < 0:
        hint = ", perhaps for lack of memory" if -status == signal.SIGKILL else ""
        raise BadRequest(f"the converter was stopped ({signal.strsignal(-status)}){hint}")
    if status and problem.exists():
        # It may quote the repository's files, which must not send the terminal its own codes.
        reason = "".join(each if each.isprintable() else " " for each in problem.read_text())
        raise BadRequest(f"{shorten(reason, 500)}. The converter's log is {log}")
    if status:
        raise BadRequest(
            f"the converter did not start; see {log}. To have it installed again, delete "
            f"{environment.folder}"
        )


def _compare(plan: Plan, work: Path) -> None:
    """The server's own runtime and tokenizer are tried, since they will give the answers."""
    print("Comparing with the original.", file=sys.stderr)
    arguments = {"folder": str(work), "has_model": bool(plan.head)}
    found = call_in_child(COMPARE, arguments, settings.LOAD_TIMEOUT)
    if texts := found["texts"]:
        print(f"The tokenizer agrees on {texts} texts.", file=sys.stderr)
    if shapes := ", ".join(found["shapes"]):
        within = f"{found['difference']:.1g}"
        print(f"The model agrees within {within}, on the shapes {shapes}.", file=sys.stderr)
