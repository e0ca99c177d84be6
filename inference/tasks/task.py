"""What a task must supply. Everything outside this package reaches a task through these."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from inference.codecs.exchange import Exchange, Runs, Target, TaskSettings
from inference.errors import BadRequest
from inference.schema.element_types import Array
from inference.schema.option_kinds import Group
from inference.schema.signature import Signature
from inference.tasks.files import Folder

PROBLEM = "problem"  # is stored in place of the settings, with why there are none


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


class TaskExchange(Exchange):
    @abstractmethod
    def preview(self, outputs: Sequence[Any]) -> Preview: ...


@dataclass(frozen=True)
class FileInput:
    """How a task takes files on the sessions route: one as the body, or several in a form."""

    start: re.Pattern[bytes]  # matches the first bytes of such a file, and never those of JSON
    media_types: str  # for a browser's file chooser
    most: int  # in one request
    options: Group  # from the query, or from the form's other fields


class Task(ABC):
    """One thing that a model can take besides tensors. It has no state, and suits any thread."""

    name: ClassVar[str]  # as the API, the command line and the database know it
    noun: ClassVar[str]  # completes "It takes ..."
    file: ClassVar[str]  # the companion file that turns it on
    lacking: ClassVar[str]  # why a version with neither that file nor stated settings has no task
    stated: ClassVar[Group]  # the settings that a user can state
    file_input: ClassVar[FileInput | None] = None
    prompt: ClassVar[str]  # tells a user what to give the playground
    verb: ClassVar[str] = "Run"  # on the playground's button

    @abstractmethod
    def detect(
        self, folder: Folder, signature: Signature, stated: Mapping[str, Any]
    ) -> Mapping[str, object]:
        """Returns a version's settings, to be stored as JSON. Raises BadRequest if it has none."""

    @abstractmethod
    def usage(self, model: str, version: str) -> str:
        """Completes "It takes ..." with where to send it."""

    @abstractmethod
    def sample_call(self, target: Target) -> SampleCall: ...

    @abstractmethod
    def try_out(self, target: Target, body: bytes) -> TaskExchange:
        """Decodes what the playground has sent."""

    def decode_files(
        self, target: Target, files: Sequence[bytes], options: Mapping[str, Any]
    ) -> TaskExchange:
        """A task with a `file_input` supplies this. `options` have been cleaned."""
        raise NotImplementedError

    def may_suit(self, signature: Signature) -> bool:
        """Says whether stated settings alone could turn it on."""
        return False

    def embeds(self, settings: Mapping[str, Any]) -> bool:
        """Says whether callers get vectors that they would keep and compare."""
        return False

    def embed_probes(self, target: Target, runs: Runs) -> Array:
        """Returns the vectors of a fixed set of inputs, for a version of which `embeds` is true."""
        raise NotImplementedError

    def why_unsupported(self, stored: TaskSettings) -> str:
        """Returns why a version does not have this task, or "" if it has."""
        return str(stored[self.name].get(PROBLEM, "")) if self.name in stored else self.lacking

    def settings_of(self, target: Target) -> Any:
        if reason := self.why_unsupported(target.task_settings):
            raise BadRequest(f"{target.model}/{target.version} does not take {self.noun}: {reason}")
        return target.task_settings[self.name]
