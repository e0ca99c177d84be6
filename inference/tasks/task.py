"""What a task must supply. Everything outside this package reaches a task through these."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from inference.codecs.columns import TABLE
from inference.codecs.exchange import Exchange, Runs, Target, TaskSettings
from inference.codecs.json.writer import dumps
from inference.errors import WrongTask
from inference.schema.element_types import Array
from inference.schema.option_kinds import Group
from inference.schema.signature import Signature
from inference.tasks.files import Folder

PROBLEM = "problem"  # is stored in place of the settings, with why there are none


def task_address(model: str, version: str) -> str:
    """Returns the base address that a client of a one-model server is given."""
    return f"/models/{model}:{version}"


@dataclass(frozen=True)
class SampleCall:
    title: str
    path: str  # with its query
    json: Mapping[str, object] | None = None  # the body, unless that is a file
    file: str = ""  # a form's field, as curl's -F takes it


@dataclass(frozen=True)
class Preview:
    """What the admin's playground shows of an answer."""

    outputs: Mapping[str, object] = field(default_factory=dict)
    predictions: Sequence[Mapping[str, object]] = ()  # each with a label, an index and a score
    documents: Sequence[Mapping[str, object]] = ()  # each with an index, a text and a score
    text: str | None = None  # what `entities` point into
    entities: Sequence[Mapping[str, object]] = ()  # each with a label, a start, an end and a score
    picture: bytes = b""  # what `boxes` lie on
    picture_size: tuple[int, int] = (0, 0)  # of the original, in whose pixels the boxes are
    boxes: Sequence[Mapping[str, object]] | None = None


class TaskExchange(Exchange):
    threshold = -math.inf  # the lowest score that is kept in the answer

    @abstractmethod
    def answer(self, outputs: Sequence[Any], spare: int = 0) -> object:
        """Returns the reply of Hugging Face's inference API, whichever protocol has been used.

        A list that is cut to its best items goes on for `spare` more.
        """

    def encode(self, outputs: Sequence[Any]) -> bytes:
        return dumps(self.answer(outputs))

    @abstractmethod
    def preview(self, outputs: Sequence[Any]) -> Preview: ...

    def row_outputs(self, outputs: Sequence[Any]) -> dict[str, Any]:
        """Returns the columns of a scored file, for an exchange that `decode_rows` has made."""
        raise NotImplementedError


class Reworded[Inner: TaskExchange](TaskExchange):
    """An exchange whose reply is written in another protocol's form."""

    def __init__(self, inner: Inner, write: Callable[[Inner, Sequence[Any]], bytes]) -> None:
        self.inner, self._write, self.ignored = inner, write, inner.ignored
        self.threshold = inner.threshold

    def run(self, runs: Runs) -> list[Any]:
        return self.inner.run(runs)

    def answer(self, outputs: Sequence[Any], spare: int = 0) -> object:
        return self.inner.answer(outputs, spare)

    def encode(self, outputs: Sequence[Any]) -> bytes:
        return self._write(self.inner, outputs)

    def preview(self, outputs: Sequence[Any]) -> Preview:
        return self.inner.preview(outputs)

    def count_rows(self, target: Target) -> int:
        return self.inner.count_rows(target)

    def for_shadow(self, shadow: Target) -> Self:
        return type(self)(self.inner.for_shadow(shadow), self._write)

    def memory(self) -> int:
        return self.inner.memory()

    def memory_to_encode(self, outputs: Sequence[Any]) -> int:
        return self.inner.memory_to_encode(outputs)


@dataclass(frozen=True)
class FileInput:
    """How a task takes files on the sessions route: one as the body, or several in a form."""

    start: re.Pattern[bytes]  # matches the first bytes of such a file, and never those of JSON
    media_types: str  # for a browser's file chooser
    most: int  # in one request
    options: Group  # from the query, or from the form's other fields


class Adapter(ABC):
    """Works out one kind of settings for a version, which are stored under its name."""

    name: ClassVar[str]  # as the API, the command line and the database know it
    noun: ClassVar[str]  # completes "It takes ..."
    kind: ClassVar[str]  # completes "It is ..."
    file: ClassVar[str]  # the companion file that turns it on
    lacking: ClassVar[str]  # why a version with neither that file nor stated settings lacks it
    stated: ClassVar[Group]  # the settings that a user can state

    def is_indicated(self, folder: Folder, signature: Signature) -> bool:
        """Says whether a version with no stated settings looks as if it were meant for this."""
        return bool(folder.find(self.file))

    @abstractmethod
    def detect(
        self, folder: Folder, signature: Signature, stated: Mapping[str, Any]
    ) -> Mapping[str, object]:
        """Returns a version's settings, to be stored as JSON. Raises BadRequest if it has none."""

    @abstractmethod
    def usage(self, model: str, version: str) -> str:
        """Completes "It takes ..." with where to send it."""

    def may_suit(self, signature: Signature) -> bool:
        """Says whether stated settings alone could turn it on."""
        return False

    def why_unsupported(self, stored: TaskSettings) -> str:
        """Returns why a version does not have it, or "" if it has."""
        return str(stored[self.name].get(PROBLEM, "")) if self.name in stored else self.lacking


class Task(Adapter):
    """One thing that a model can take besides tensors. It has no state, and suits any thread."""

    use: ClassVar[str] = ""  # follows the noun, if that alone would fit other tasks too
    file_input: ClassVar[FileInput | None] = None
    parameters: ClassVar[Group] = Group()  # of Hugging Face's inference API
    example: ClassVar[Mapping[str, object] | None] = None  # a body for that API, if it is JSON
    row_inputs: ClassVar[tuple[str, ...]] = ()  # the columns of texts that it reads from a file
    prompt: ClassVar[str]  # tells a user what to give the playground
    verb: ClassVar[str] = "Run"  # on the playground's button

    @abstractmethod
    def sample_call(self, target: Target) -> SampleCall: ...

    def playground_request(self, target: Target, body: bytes) -> tuple[object, Mapping[str, Any]]:
        """Returns the `inputs` and `parameters` that the playground's file or text stands for."""
        return (body if self.file_input else body.decode(errors="replace")), {}

    def try_out(self, target: Target, body: bytes) -> TaskExchange:
        """Decodes what the playground has sent."""
        return self.decode_call(target, *self.playground_request(target, body))

    def decode_call(self, target: Target, inputs: Any, parameters: Any) -> TaskExchange:
        """Decodes a call of Hugging Face's inference API, of which nothing has been checked."""
        self.settings_of(target)  # Being the wrong model explains more than a wrong parameter.
        return self.decode_inputs(target, inputs, self.parameters.clean(parameters, "parameters"))

    @abstractmethod
    def decode_inputs(
        self, target: Target, inputs: Any, parameters: Mapping[str, Any]
    ) -> TaskExchange:
        """Returns an exchange that answers in the form of Hugging Face's inference API.

        `inputs` is unchecked JSON, or the bytes of a file. `parameters` have been cleaned.
        """

    def decode_files(
        self, target: Target, files: Sequence[bytes], options: Mapping[str, Any]
    ) -> TaskExchange:
        """A task with a `file_input` supplies this. `options` have been cleaned."""
        raise NotImplementedError

    def decode_rows(
        self, target: Target, columns: Sequence[list[str]], parameters: Mapping[str, Any]
    ) -> TaskExchange:
        """Takes the texts of each of its `row_inputs`. `parameters` have been cleaned."""
        return self.decode_inputs(target, columns[0], parameters)

    def embeds(self, settings: Mapping[str, Any]) -> bool:
        """Says whether callers get vectors that they would keep and compare."""
        return False

    def embed_probes(self, target: Target, runs: Runs) -> Array:
        """Returns the vectors of a fixed set of inputs, for a version of which `embeds` is true."""
        raise NotImplementedError

    def embedding_changes(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
        """Returns what in two versions' settings would move vectors that no probe asks for."""
        return []

    def settings_of(self, target: Target) -> Any:
        stored = target.task_settings
        if reason := self.why_unsupported(stored):
            # A version that was made for another task does not lack this one's files.
            others = stored.keys() - {TABLE}
            is_other = self.name not in stored and any(PROBLEM not in stored[key] for key in others)
            refusal = f"{target.model}/{target.version} does not take {self.noun}"
            error = WrongTask(refusal + self.use if is_other else f"{refusal}: {reason}")
            raise error.adding(target.purpose)
        return stored[self.name]
