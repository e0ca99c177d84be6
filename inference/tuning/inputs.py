"""The user's inputs, each of which is one request, and their split for calibration."""

import hashlib
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple, Self

from inference.codecs.exchange import Exchange, Target, TaskSettings
from inference.codecs.json.plain import parse_json
from inference.codecs.json.writer import dumps
from inference.codecs.sessions import SessionsExchange
from inference.errors import BadRequest, TooLarge, blaming
from inference.schema.option_kinds import AnyJson, Body
from inference.tasks.stored_requests import StoredRequest
from inference.tasks.table import TASKS, main_task
from inference.tasks.task import Task
from inference.wording import quote, size_text

# The kinds of input. They are stored with a job, which may have begun under an earlier release.
TENSORS = "tensors"  # a JSON body, which `check_inputs` may find to be a task's
LINE, FILE = "text", "image"  # for whichever of the version's tasks takes one
REQUEST = "request for "  # and a task's name
MOST_INPUTS = 1000
MOST_BYTES = 256 * 2**20
MOST_FOR_CALIBRATION = 64  # More take longer, and hardly move the ranges.
ARCHIVE_ENDINGS = (".zip", ".tar", ".gz", ".tgz")
TASK_BODY = Body(fields={"inputs": AnyJson(), "parameters": AnyJson()}, required=("inputs",))


class Input(NamedTuple):
    name: str  # tells the user which one is meant, and quotes none of its values
    kind: str
    body: bytes

    @classmethod
    def of(cls, name: str, request: StoredRequest) -> Self:
        return cls(name, REQUEST + request.task if request.task else TENSORS, request.body.encode())

    def decode(self, target: Target) -> Exchange:
        if self.kind == TENSORS:
            return SessionsExchange(target.signature, self.body, target.table)
        if self.kind.startswith(REQUEST):
            return StoredRequest(self.kind.removeprefix(REQUEST), self.body.decode()).decode(target)
        task = task_for(target.task_settings, self.kind)
        if task is None:
            noun = "images" if self.kind == FILE else "text"
            raise BadRequest(f"{target.model}/{target.version} does not take {noun}")
        inputs, parameters = task.playground_request(target, self.body)
        if "truncate" in task.parameters.fields:  # Among typical texts, a few are usually too long.
            parameters = {**parameters, "truncate": True}
        return task.decode_call(target, inputs, parameters)


def task_for(stored: TaskSettings, kind: str) -> Task | None:
    """Returns the version's task that takes a LINE or a FILE."""
    task = main_task(stored, has_files=kind == FILE)
    return task if task and bool(task.file_input) == (kind == FILE) else None


class Split(NamedTuple):
    calibration: Sequence[Input]
    measured: Sequence[Input]  # Every trial's figures come from these.


def read_file(name: str, content: bytes) -> Iterator[Input]:
    """A file is a photo, lines of text (.txt), lines of JSON (.jsonl), or else one JSON body."""
    ending = PurePosixPath(name).suffix.lower()
    if ending == ".txt":
        yield from read_lines(quote(name), LINE, content)
    elif ending == ".jsonl":
        yield from read_lines(quote(name), TENSORS, content)
    elif ending in ARCHIVE_ENDINGS:
        raise BadRequest(f"{quote(name)} is an archive; give the files that it holds")
    else:
        takers = (task.file_input for task in TASKS.values() if task.file_input)
        is_file = any(each.start.match(content) for each in takers)
        yield Input(quote(name), FILE if is_file else TENSORS, content)


def read_lines(name: str, kind: str, content: bytes) -> Iterator[Input]:
    """Yields an input for each line that is not blank."""
    if b"\0" in content:  # English in UTF-16 would otherwise pass for UTF-8.
        raise BadRequest(f"{name} has NUL characters, as UTF-16 does; save it as UTF-8 with none")
    try:
        # With `split`, a file of nothing but line ends would fill the memory.
        for number, line in enumerate(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig"), 1):
            if text := line.strip():
                yield Input(f"{name}, line {number}", kind, text.encode())
    except UnicodeDecodeError:
        raise BadRequest(f"{name} is not UTF-8; save it as UTF-8") from None


def check_inputs(inputs: Iterable[Input], target: Target) -> list[Input]:
    """Refuses what the version cannot take, as far as that shows without running it.

    Each input is returned once, since a copy would let calibration see what is measured.
    """
    distinct: dict[tuple[str, bytes], Input] = {}
    size = 0
    for count, each in enumerate(inputs, 1):
        if count > MOST_INPUTS:
            raise TooLarge(f"give at most {MOST_INPUTS} inputs, counting the model's examples")
        with blaming(each.name):
            each = _as_request(each, target) if each.kind == TENSORS else each
            exchange = each.decode(target)
        if isinstance(exchange, SessionsExchange):
            each = each._replace(body=dumps(dict(sorted(exchange.tensors.items()))))
        if (size := size + len(each.body)) > MOST_BYTES:
            raise TooLarge(f"the inputs may take at most {size_text(MOST_BYTES)} in all")
        distinct.setdefault((each.kind, each.body), each)
    if not distinct:
        raise BadRequest(
            "there are no inputs: give typical request bodies, texts or photos, or use the "
            "model's examples"
        )
    return list(distinct.values())


def _as_request(given: Input, target: Target) -> Input:
    """Returns a body of `{"inputs", "parameters"}` as a request for the version's task."""
    task = main_task(target.task_settings)
    if not task or "inputs" in target.signature.inputs or b'"inputs"' not in given.body:
        return given
    call = parse_json(given.body)
    if not isinstance(call, dict) or "inputs" not in call:
        return given
    call = TASK_BODY.clean(call, "the body")
    request = StoredRequest.for_task(task, call["inputs"], call.get("parameters", {}))
    return Input.of(given.name, request)


def split_inputs(inputs: Sequence[Input], calibrates: bool) -> Split:
    """The order comes from the content, so inputs that are sorted by class are mixed."""
    mixed = sorted(inputs, key=lambda each: hashlib.sha256(each.body).digest())
    count = min(len(mixed) // 2, MOST_FOR_CALIBRATION) if calibrates else 0
    return Split(mixed[:count], mixed[count:])
