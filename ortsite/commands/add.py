"""ortsite add NAME VERSION PATH"""

from argparse import Namespace
from pathlib import Path

from inference.operations.staging import staging
from inference.operations.versions import add_version, check_upload
from inference.serving.access import OPERATOR
from inference.wording import size_text
from models_app.models import Origin, Version
from ortsite.commands.database import migrate


def run(arguments: Namespace) -> None:
    migrate()
    version = add_path(arguments.name, arguments.version, arguments.path, arguments.preset)
    print(f"{version} is served ({size_text(version.size)}, digest {version.digest})")


def add_path(name: str, label: str, path: Path, preset: str | None = None) -> Version:
    check_upload(OPERATOR, name, label, preset)
    with staging() as stage:
        stage.add_path(path)
        return add_version(OPERATOR, name, label, stage.finish(), Origin.COMMAND, preset)[0]
