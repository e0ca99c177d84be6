"""ortsite doctor --model-dir DIR

It loads the folder as a server would, but into a data folder that the command line has made for it
and will delete. So its verdicts cannot differ from the server's, and nothing else is changed.
"""

import logging
from collections import Counter
from collections.abc import Iterator

from django.conf import settings

from inference.errors import NotFound
from inference.operations.changes import published_together
from inference.operations.ingest import model_folder
from inference.operations.repository.following import synchronise
from inference.operations.sessions.ignored import ignored_in_config
from inference.wording import plural, quote
from models_app.models import Version
from ortsite.commands.database import migrate

SERVED, DIFFERS, NOT_SERVED = "served", "served with differences", "not served"
WITHOUT_CONFIG = (
    "it has no config.pbtxt, so every version is served, on the CPU, with the model's own shapes"
)


def report() -> bool:
    """Prints a verdict on each model, and says whether all are served."""
    names, misnamed = model_folder.models(), model_folder.misnamed()
    if not (names or misnamed):
        raise NotFound(f"--model-dir ({settings.MODEL_DIR}) has no model folders")
    migrate()
    logging.getLogger("inference.operations").setLevel(logging.ERROR)  # The report says it all.
    with published_together():
        failures = {name: error.message for name, error in synchronise(names).items()}
    failures |= {quote(name): model_folder.WHY_MISNAMED for name in misnamed}
    counts = Counter[str]()
    for name in sorted({*names, *failures}):
        versions = list(Version.objects.filter(model__name=name, session__isnull=False))
        if name in failures:
            verdict, reasons, versions = NOT_SERVED, [failures[name]], []
        else:
            reasons = list(dict.fromkeys(_differences(name, versions)))
            verdict = DIFFERS if reasons else SERVED
        counts[verdict] += 1
        labels = ", ".join(version.label for version in versions)
        print(
            f"{name}: {verdict}"
            + (f" ({plural('version', len(versions))} {labels})" if labels else "")
        )
        for reason in reasons:
            print(f"  - {reason}")
    print("\n" + ", ".join(f"{counts[each]} {each}" for each in (SERVED, DIFFERS, NOT_SERVED)))
    return not failures


def _differences(name: str, versions: list[Version]) -> Iterator[str]:
    if not model_folder.has_config(name):
        yield WITHOUT_CONFIG
    for version in versions:
        for field, reason in ignored_in_config(version).items():
            yield f"{field} is ignored, as {reason}"
        stated = version.triton_config.get("config", {}).get("name", name)
        if stated != name:
            yield f"its config names it {quote(stated)}, and it is served under its folder's name"
