"""The one table of tasks. A new task is a subclass of Task, and a row here."""

from collections.abc import Mapping
from dataclasses import replace

from inference.codecs.exchange import TaskSettings
from inference.errors import BadRequest
from inference.schema.option_kinds import Group
from inference.schema.signature import Signature
from inference.tasks.columns.settings import COLUMNS
from inference.tasks.detection.task import DETECTION
from inference.tasks.files import Folder
from inference.tasks.image.task import IMAGE
from inference.tasks.task import PROBLEM, Adapter, Task
from inference.tasks.text.embedding.task import TEXT
from inference.tasks.text.heads.classes import CLASSES
from inference.tasks.text.heads.entities import ENTITIES
from inference.tasks.text.heads.rerank import RERANK

TEXT_HEADS = (RERANK, CLASSES, ENTITIES)
# A version with several tasks has the first as its own, so the more specific ones come first.
TASKS: Mapping[str, Task] = {task.name: task for task in (*TEXT_HEADS, TEXT, DETECTION, IMAGE)}
# Naming a matrix's columns is no task, as rows go to the routes that tensors go to.
ADAPTERS: Mapping[str, Adapter] = {**TASKS, COLUMNS.name: COLUMNS}
# What a user can state, by adapter. A null goes back to the version's files.
STATED = Group(fields={name: replace(each.stated, null="kept") for name, each in ADAPTERS.items()})


def detect(folder: Folder, signature: Signature, stated: TaskSettings) -> TaskSettings:
    """Returns each adapter's settings, or its PROBLEM, which is no reason to refuse the model."""
    found: dict[str, Mapping[str, object]] = {}
    for name, adapter in ADAPTERS.items():
        if stated.get(name) or adapter.is_indicated(folder, signature):
            try:
                found[name] = adapter.detect(folder, signature, stated.get(name, {}))
            except BadRequest as error:
                found[name] = {PROBLEM: error.message}
    if found.get(COLUMNS.name) == {}:  # Its files turned out to say nothing of columns.
        del found[COLUMNS.name]
    # Any tokenizer suggests embeddings, and it is no news that a model with a head gives none.
    has_head = any(task.name in found for task in TEXT_HEADS)
    if has_head and PROBLEM in found.get(TEXT.name, {}) and not stated.get(TEXT.name):
        del found[TEXT.name]
    return found


def supported(stored: TaskSettings) -> list[Task]:
    return [task for task in TASKS.values() if not task.why_unsupported(stored)]


def main_task(stored: TaskSettings, has_files: bool = False) -> Task | None:
    """Returns the version's first task, preferring one that takes what the caller has sent."""
    tasks = supported(stored)
    suited = (task for task in tasks if bool(task.file_input) == has_files)
    return next(suited, tasks[0] if tasks else None)


def describe_purpose(stored: TaskSettings, model: str, version: str) -> str:
    """Returns a sentence that says what a version is, and gives the right call."""
    tasks = supported(stored)
    if not tasks:
        rows = "rows or " if stored.get(COLUMNS.name, {}).get("columns") else ""
        return f"It takes {rows}tensors at /api/sessions/{model}/{version}"
    usages = ", or ".join(task.usage(model, version) for task in tasks)
    return f"It is {tasks[0].kind}, and takes {usages}"
