"""Which columns of a file a version takes."""

from typing import TypedDict

from inference.codecs.exchange import Target
from inference.tasks.table import supported
from inference.tasks.task import Task


class RowInputs(TypedDict):
    """Is all that a client must know of a version, to read a file for it."""

    columns: dict[str, str]  # each with the name of its element type
    takes_texts: bool
    independent_rows: bool  # whether a row's answer is known not to depend on the others


def text_task(target: Target) -> Task | None:
    """Returns the task that answers a file's rows, unless those are the model's own columns."""
    tasks = (task for task in supported(target.task_settings) if task.row_inputs)
    return None if target.table else next(tasks, None)


def takes_rows(target: Target) -> bool:
    return bool(target.table or text_task(target))


def row_inputs(target: Target) -> RowInputs:
    """Raises BadRequest, with the reason, for a version that takes no file of rows."""
    if task := text_task(target):
        texts = dict.fromkeys(task.row_inputs, "string")
        return RowInputs(columns=texts, takes_texts=True, independent_rows=True)
    columns = {name: port.element.name for name, port in target.require_table().columns.items()}
    return RowInputs(columns=columns, takes_texts=False, independent_rows=target.is_proved)
