"""What the forms that add a version share."""

from functools import cached_property

from django import forms

from inference.admin.editing.consent import Consent, consent_to_pruning
from inference.admin.editing.forms import OperationForm
from inference.operations.retention import surplus
from inference.operations.versions import next_label
from models_app.models import LONGEST_NAME, Model, Version, validate_name


def name_field(label: str) -> forms.CharField:
    return forms.CharField(
        label=label,
        max_length=LONGEST_NAME,
        validators=[validate_name],
        help_text="A new name, or that of a model which this is a new version of.",
    )


def label_field() -> forms.CharField:
    return forms.CharField(
        required=False,
        max_length=LONGEST_NAME,
        validators=[validate_name],
        help_text="Leave it empty for the next number. An upload never takes over traffic.",
    )


def consent_to_adding(name: str, label: str) -> Consent | None:
    model = Model.objects.filter(name=name).first()
    return consent_to_pruning(surplus(model, label or next_label(name))) if model else None


class NewVersionForm(OperationForm):
    version = label_field()

    class Meta:
        model = Version
        fields: list[str] = []

    @property
    def model_name(self) -> str:
        return str(self.cleaned_data["name"])

    @cached_property
    def label(self) -> str:
        return self.cleaned_data["version"] or next_label(self.model_name)

    def consent_needed(self) -> Consent | None:
        return consent_to_adding(self.model_name, self.label)
