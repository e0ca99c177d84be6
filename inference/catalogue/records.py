"""The database's records as a snapshot has them. The fields' names are the keys of its file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypedDict

import orjson

from inference.codecs.exchange import TaskSettings
from inference.schema.options import OwnOptions, StoredOptions
from inference.schema.pipelines.definition import Definition
from inference.schema.signature import StoredSignature
from inference.schema.triton.messages import StoredConfig

EVERY_OUTPUT = ""  # in `label_files`, as no output can have this name


class TritonSettings(TypedDict, total=False):
    """What a version keeps of its config.pbtxt and its labels."""

    config: StoredConfig  # A version that was stored before the whole file was applied lacks it.
    options: StoredOptions  # what the config sets, where the session and its preset do not
    max_batch_size: int
    label_files: dict[str, str]  # by output
    label_counts: dict[str, int]  # by file; a version of format 1 lacks it
    ignored: list[str]


@dataclass(frozen=True)
class SessionRecord:
    model: str
    version: str
    version_id: int
    digest: str
    entry: str
    triton_config: TritonSettings
    adapters: TaskSettings
    unproved_because: str
    preset: str | None
    option: OwnOptions
    signature: StoredSignature
    provider_options: Mapping[str, str]
    counter_id: int
    created_at: str  # in ISO 8601
    pipeline: Definition | None = None


@dataclass(frozen=True)
class AliasRecord:
    model: str
    name: str
    version: str
    previous: str | None
    split: str | None
    split_percent: float
    shadow: str | None
    shadow_percent: float
    counter_id: int


@dataclass(frozen=True)
class KeyRecord:
    name: str
    prefix: str
    digest: str
    scope: str
    allowed_models: Sequence[str]
    expires_at: str | None  # in ISO 8601
    requests_per_minute: int | None = None
    max_concurrent: int | None = None


LISTS = {"sessions": SessionRecord, "aliases": AliasRecord, "keys": KeyRecord}
LINE_START, LIST_END = b"\n", b"\n]"  # A JSON string cannot hold a line break.


@dataclass(frozen=True)
class Snapshot:
    """What is served and who may call it, as of one revision of the database."""

    presets: Mapping[str, StoredOptions] = field(default_factory=dict)
    sessions: Sequence[SessionRecord] = ()
    aliases: Sequence[AliasRecord] = ()
    defaults: Mapping[str, str] = field(default_factory=dict)  # by model, an alias or a label
    keys: Sequence[KeyRecord] = ()
    is_unknown: bool = False  # It could not be read, so no caller can be let in.
    # Each record, by its line in the file.
    by_line: Mapping[bytes, Any] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def parse(cls, text: bytes, previous: Snapshot | None = None) -> Self:
        """A line that `previous` had is not parsed again, as inferences wait for this."""
        known, by_line = previous.by_line if previous else {}, {}
        # The text outside the records' lines is JSON too. An earlier release wrote only that.
        parts = [part.split(LINE_START) for part in text.split(LIST_END)]
        stored = orjson.loads(b"]".join(part[0] for part in parts))
        for at, (name, kind) in enumerate(LISTS.items()):
            records = stored[name] = [kind(**each) for each in stored[name]]
            for line in parts[at][1:] if at < len(parts) else ():
                by_line[line] = record = known.get(line) or kind(**orjson.loads(line.rstrip(b",")))
                records.append(record)
        return cls(**stored, by_line=by_line)


def snapshot_text(others: Mapping[str, object], lists: Mapping[str, Iterable[object]]) -> bytes:
    """Returns JSON in which each record of the LISTS has a line to itself."""
    parts = [orjson.dumps(others).removesuffix(b"}")]
    for name in LISTS:
        lines = b",".join(LINE_START + orjson.dumps(each) for each in lists[name])
        parts += [b',"%b":[' % name.encode(), lines, LIST_END]
    return b"".join([*parts, b"}"])
