"""The registry's records, as the API shows them."""

from typing import TypedDict

from rest_framework import serializers

from inference.operations.notes import notes_of
from inference.operations.sessions.ignored import hints_for, ignored_by
from inference.schema.signature import Signature
from inference.tasks.table import ADAPTERS
from models_app.models import Model, Preset, Version


class ModelSerializer(serializers.ModelSerializer[Model]):
    versions = serializers.SerializerMethodField()
    aliases = serializers.SerializerMethodField()

    class Meta:
        model = Model
        fields = [
            "name",
            "description",
            "created_at",
            "min_pass_percent",
            "keep_versions",
            "versions",
            "aliases",
        ]

    def get_versions(self, model: Model) -> list[str]:
        return [version.label for version in model.versions.all()]

    def get_aliases(self, model: Model) -> dict[str, str]:
        return {alias.name: alias.version.label for alias in model.aliases.all()}


class Batching(TypedDict):
    batched: bool
    because: str


class VersionSerializer(serializers.ModelSerializer[Version]):
    model = serializers.CharField(source="model.name")
    version = serializers.CharField(source="label")
    served = serializers.SerializerMethodField()
    preset = serializers.SerializerMethodField()
    batching = serializers.SerializerMethodField(
        help_text="Whether this host merges its requests, and why. Null if it is not served."
    )
    unmerged_because = serializers.SerializerMethodField(
        help_text="Why requests are not merged, though the preset asks for it."
    )
    unproved_because = serializers.SerializerMethodField(
        help_text="Why its graph does not prove that requests could be merged."
    )
    ignored = serializers.SerializerMethodField(
        help_text="What its files, settings and options have that is without effect."
    )
    aliases = serializers.SerializerMethodField()
    inputs = serializers.SerializerMethodField()
    outputs = serializers.SerializerMethodField()
    takes = serializers.SerializerMethodField(
        help_text="In words, what it takes besides tensors and where, or why it does not."
    )
    hints = serializers.SerializerMethodField(
        help_text="What to do about files that are not read, or that do not fit the model."
    )
    tags = serializers.SerializerMethodField()
    metrics = serializers.SerializerMethodField()

    class Meta:
        model = Version
        fields = [
            *("model", "version", "digest", "size", "origin", "created_at", "served", "preset"),
            *("unmerged_because", "aliases", "inputs", "outputs", "files", "producer", "opsets"),
            *("metadata", "stated", "adapters", "unproved_because", "batching", "ignored"),
            "source",
            "pipeline",
            *("takes", "hints", "description", "tags", "metrics"),
        ]

    def get_served(self, version: Version) -> bool:
        return version.serving is not None

    def get_preset(self, version: Version) -> str | None:
        preset = version.serving and version.serving.preset
        return preset.name if preset else None

    def get_batching(self, version: Version) -> Batching | None:
        served = self.context["catalogue"].find(version.model.name, version.label)
        if not served or not version.serving:
            return None
        policy = served.batch_policy()
        return {"batched": bool(policy.most_rows), "because": policy.reason}

    def get_unmerged_because(self, version: Version) -> str | None:
        return (version.serving and version.serving.unmerged_because) or None

    def get_unproved_because(self, version: Version) -> str | None:
        return version.unproved_because or None

    def get_ignored(self, version: Version) -> list[str]:
        return ignored_by(version)

    def get_hints(self, version: Version) -> list[str]:
        return hints_for(version)

    def get_takes(self, version: Version) -> list[str]:
        return [
            f"no {adapter.noun}: {reason}"
            if (reason := adapter.why_unsupported(version.adapters))
            else adapter.usage(version.model.name, version.label)
            for name, adapter in ADAPTERS.items()
            if name in version.adapters
        ]

    def get_tags(self, version: Version) -> dict[str, str]:
        return dict(notes_of(version)["tags"])

    def get_metrics(self, version: Version) -> dict[str, float]:
        return dict(notes_of(version)["metrics"])

    def get_aliases(self, version: Version) -> list[str]:
        return [alias.name for alias in version.aliases.all()]

    def get_inputs(self, version: Version) -> dict[str, str]:
        return {
            name: port.describe()
            for name, port in Signature.from_json(version.signature).inputs.items()
        }

    def get_outputs(self, version: Version) -> dict[str, str]:
        return {
            name: port.describe()
            for name, port in Signature.from_json(version.signature).outputs.items()
        }


def preset_json(preset: Preset) -> dict[str, object]:
    """Its fields come from the table of options, as its schema and its form do."""
    return {"name": preset.name, "description": preset.description, **preset.options}
