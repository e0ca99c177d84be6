"""The database's records as a snapshot has them. The fields' names are the keys of its file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypedDict

from inference.codecs.exchange import TaskSettings
from inference.schema.options import OwnOptions, StoredOptions
from inference.schema.signature import StoredSignature

EVERY_OUTPUT = ""  # in `label_files`, as no output can have this name


class TritonSettings(TypedDict, total=False):
    """What a version keeps of its config.pbtxt and its labels."""

    max_batch_size: int
    label_files: dict[str, str]  # by output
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


@dataclass(frozen=True)
class Snapshot:
    """What is served and who may call it, as of one revision of the database."""

    presets: Mapping[str, StoredOptions] = field(default_factory=dict)
    sessions: Sequence[SessionRecord] = ()
    aliases: Sequence[AliasRecord] = ()
    defaults: Mapping[str, str] = field(default_factory=dict)  # by model, an alias or a label
    keys: Sequence[KeyRecord] = ()
    is_unknown: bool = False  # It could not be read, so no caller can be let in.

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            stored["presets"],
            [SessionRecord(**each) for each in stored["sessions"]],
            [AliasRecord(**each) for each in stored["aliases"]],
            stored["defaults"],
            [KeyRecord(**each) for each in stored["keys"]],
        )
