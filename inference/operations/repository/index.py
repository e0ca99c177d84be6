"""Lists every version that could be loaded or that cannot, whether stored or in the folder."""

from inference.catalogue import folder_notes
from inference.errors import ServerError
from inference.operations.ingest import model_folder
from inference.operations.repository.choosing import check_folder, wanted_labels
from inference.operations.repository.loading import describe
from inference.system.pacing import paced
from models_app.models import Version

UNLOADED = "unloaded"


def known_versions() -> dict[tuple[str, str], str]:
    """Returns, by model and label, what has kept a version's files from being served, or "".

    A model that has no versions at all has the label "".
    """
    known = dict.fromkeys(Version.objects.values_list("model__name", "label"), "")
    for name in paced(model_folder.models()):
        known |= {(name, label): reason for label, reason in _reasons(name).items()}
    for name in model_folder.misnamed():
        known[name.encode(errors="replace").decode(), ""] = model_folder.WHY_MISNAMED
    return known


def _reasons(name: str) -> dict[str, str]:
    labels: list[str] = []
    try:
        config = model_folder.config(name)
        labels = model_folder.labels(name, config)
        check_folder(name, config)
        wanted = wanted_labels(name, config)
    except (ServerError, OSError) as error:
        return dict.fromkeys(labels or model_folder.numbered_folders(name) or [""], describe(error))
    reasons = dict.fromkeys(labels, "")
    note = folder_notes.read(name)
    if note and note.failure and note.fingerprint == model_folder.fingerprint(name):
        reasons |= dict.fromkeys(wanted, note.failure)
    return reasons
