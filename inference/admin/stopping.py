"""What stopping or deleting a version would do to those who rely on it."""

from inference.admin.base import listed
from inference.operations.lookups import find_default
from inference.operations.names import aliases_returning_to, aliases_using
from inference.operations.pipelines.guard import pipelines_needing
from models_app.models import Version


def obstacles_to_stopping(version: Version) -> list[str]:
    aliases = [
        f"The alias {name} sends it traffic. Move or delete that alias first."
        for name in aliases_using(version)
    ]
    pipelines = listed(list(pipelines_needing(version)))
    return aliases + (
        [f"These pipelines need it: {pipelines}. Stop them first."] if pipelines else []
    )


def consequences_of_stopping(version: Version) -> list[str]:
    found = [f"Calls that name {version} get a 404."] if version.serving else []
    if find_default(version.model.name) == version:
        found.append("Calls that name no version no longer get this one.")
    return found + [
        f"The alias {name} would roll back to {version}. Without it, there is no way back."
        for name in aliases_returning_to(version)
    ]
