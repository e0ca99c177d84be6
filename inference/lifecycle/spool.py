"""Folders for uploads that are on their way in, and for backups that are on their way out."""

from contextlib import AbstractContextManager
from pathlib import Path

from django.conf import settings

from inference.system import folders

PREFIX = "ortsite-upload-"


def spool_folder() -> AbstractContextManager[Path]:
    return folders.held_folder(settings.UPLOAD_DIR, PREFIX)


def folder_for_links() -> AbstractContextManager[Path]:
    """This is on the stored files' disk, which --model-upload-dir need not be."""
    return folders.held_folder(_own_uploads(), PREFIX)


def clear_abandoned() -> None:
    for parent in {settings.UPLOAD_DIR, _own_uploads()}:
        folders.clear_abandoned(parent, PREFIX)


def _own_uploads() -> Path:
    return Path(settings.DATA_DIR, "uploads")
