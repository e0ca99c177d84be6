"""Folders for uploads that are on their way in."""

from contextlib import AbstractContextManager
from pathlib import Path

from django.conf import settings

from inference.system import folders

PREFIX = "ortsite-upload-"


def spool_folder() -> AbstractContextManager[Path]:
    return folders.held_folder(settings.UPLOAD_DIR, PREFIX)


def clear_abandoned() -> None:
    folders.clear_abandoned(settings.UPLOAD_DIR, PREFIX)
