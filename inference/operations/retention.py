"""Deletes the old versions of a model that keeps only its last few."""

from inference.operations.changes import changing, record
from inference.operations.sessions import free_content, remove_session
from inference.serving.access import Caller
from inference.serving.catalogue import latest
from models_app.models import PRODUCTION, Model


def prune(actor: Caller, name: str) -> None:
    models = Model.objects.filter(name=name, keep_versions__isnull=False)
    if not models.exists():
        return
    freed = set()
    with changing():
        for model in models:
            named = {
                each
                for row in model.aliases.values_list("version", "previous", "split", "shadow")
                for each in row
            }
            served = model.versions.filter(session__isnull=False).values_list("label", flat=True)
            called = (PRODUCTION, served and latest(served))  # by those who name no version
            for version in model.versions.order_by("-id")[model.keep_versions :]:
                if version.pk not in named and version.label not in called:
                    if version.serving:
                        remove_session(actor, version.session)
                    reason = {"because": f"the model keeps its last {model.keep_versions}"}
                    record(actor, "delete version", version, {"digest": version.digest}, reason)
                    version.delete()
                    freed.add(version.digest)
    for digest in freed:
        free_content(digest)
