"""Aliases: promoting, splitting, shadowing and rolling back."""

from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import Q, QuerySet, Sum
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils import timezone
from django.utils.decorators import method_decorator
from django.utils.html import format_html_join
from django.views.decorators.http import require_POST

from inference.admin.base import actor, page_of, sentence
from inference.admin.charts import charts_context
from inference.admin.editing.consent import Consent, consent_to_pruning
from inference.admin.editing.forms import OperationForm
from inference.admin.editing.pages import OperationAdmin
from inference.admin.editing.removals import Removal
from inference.admin.editing.submissions import Submission, current_state, hidden_field
from inference.catalogue.callers import Caller
from inference.errors import BadRequest, ServerError
from inference.monitoring.cluster_status import ClusterStatus
from inference.monitoring.shadow_results import shadow_results
from inference.operations.aliases import (
    PERCENT,
    Destination,
    Move,
    Refused,
    Share,
    delete_alias,
    move_alias,
    point_alias,
    roll_back,
)
from inference.operations.checks.gates import Finding
from inference.operations.preconditions import State
from inference.operations.retention import surplus_after
from inference.operations.states import state_of
from inference.serving.shadows import AS_SHADOW
from inference.wording import quote
from models_app.models import PRODUCTION, Alias, Usage, Version

ROLES = ("split", "shadow")
SHARES = [
    (
        "Split",
        {
            "fields": [("split", "split_percent")],
            "description": "Another version answers this share of the requests.",
        },
    ),
    (
        "Shadow",
        {
            "fields": [("shadow", "shadow_percent")],
            "description": "Another version also runs on this share, when there is time to spare. "
            "Callers never see its answers.",
        },
    ),
]


def _percent() -> forms.FloatField:
    return forms.FloatField(
        label="Percent", required=False, min_value=PERCENT.lowest, max_value=PERCENT.highest
    )


class VersionField(forms.ModelChoiceField):  # type: ignore[type-arg]
    def label_from_instance(self, version: Version) -> str:
        return str(version) if version.serving else f"{version} (not served)"


class AliasForm(OperationForm):
    split_percent = _percent()
    shadow_percent = _percent()
    findings: dict[str, Finding] = {}  # by the tokens that override them

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        choices = Version.objects.filter(session__isnull=False)
        if self.instance.pk:
            # One that is not served must stay chosen, or the list would fall to another.
            named = [each.pk for each in Destination.of(self.instance).versions]
            choices = self.instance.model.versions.filter(
                Q(session__isnull=False) | Q(pk__in=named)
            )
        for name in self.fields.keys() & {"version", *ROLES}:
            empty = None if name == "version" else "none"
            self.fields[name] = VersionField(
                choices.select_related("model", "session").order_by("-id"),
                label="Version",
                required=not empty,
                empty_label=empty,
            )
        for role in ROLES:
            self.initial[f"{role}_percent"] = self.initial.get(f"{role}_percent") or 10
        if wanted := self.request.GET.get("version"):
            ended = [role for role in ROLES if str(self.initial.get(role)) == wanted]
            self.suggest({"version": wanted, **dict.fromkeys(ended)})
        if (end := self.data.get("end", "")) in ROLES:
            self.data = self.request.POST.copy()
            self.data[end] = ""

    def clean(self) -> dict[str, Any] | None:
        for role in ROLES:
            share = f"{role}_percent"
            if self.cleaned_data.get(role) and self.cleaned_data.get(share, 0) is None:
                self.add_error(share, f"Enter a percentage, or choose no version for the {role}.")
        return super().clean()

    def overrides(self) -> list[str]:
        return self.request.POST.getlist("override")

    def current_state(self) -> State | None:
        """A form that adds an alias must find none of that name."""
        if self.instance.pk or self.errors:
            return super().current_state()
        given = self.cleaned_data
        alias = given["version"].model.aliases.filter(name=given["name"]).first()
        return alias and state_of(alias)

    def consent_needed(self) -> Consent | None:
        given, caller = self.cleaned_data, actor(self.request)
        model = given["version"].model
        if not model.keep_versions:
            return None
        name = given.get("name") or self.instance.name
        destination = Destination(given["version"], given.get("split"), shadow=given.get("shadow"))
        doomed = surplus_after(model.name, lambda: point_alias(caller, name, destination))
        return consent_to_pruning(doomed)

    def perform(self, caller: Caller) -> Alias:
        given = self.cleaned_data
        version, name = given["version"], given.get("name") or self.instance.name
        split, shadow = (
            given.get(role) and Share(given[role].label, given[f"{role}_percent"]) for role in ROLES
        )
        move = Move(version.label, split, shadow, override=self.overrides())
        return move_alias(caller, version.model.name, name, move)

    def outcome(self) -> str:
        return _position(self.instance)

    def show_conflict(self) -> None:
        if self.instance.pk:
            super().show_conflict()
        else:
            model, name = self.cleaned_data["version"].model, quote(self.cleaned_data["name"])
            text = f"The model {model} already has the alias {name}; move it on its own page"
            self.add_error(None, text)

    def show_refusal(self, error: ServerError) -> None:
        if isinstance(error, Refused):
            self.findings = error.failed
            error = BadRequest("the alias has not moved, because a check failed.")
        super().show_refusal(error)


def _shadow_error(alias: Alias) -> str | None:
    session = alias.shadow and alias.shadow.serving
    errors = ClusterStatus().workers.errors
    own = (each.message for each in errors if session and each.session == session.counter_id)
    return next((text.removeprefix(AS_SHADOW) for text in own if text.startswith(AS_SHADOW)), None)


def _error_percent(version: Version) -> float:
    """Is of all the version's calls in the last hour, as on the alias's page."""
    usage = Usage.objects.filter(version=version, minute__gte=timezone.now() - timedelta(hours=1))
    sums = usage.aggregate(all=Sum("requests", default=0), failed=Sum("errors", default=0))
    return float(100 * sums["failed"] / max(sums["all"], 1))


def _badges(share: str, version: Version, trouble: str) -> str:
    badges = [("accent", share), ("bad", trouble if version.serving else "not served")]
    return format_html_join(
        " ", '<span class="badge {}">{}</span>', (each for each in badges if each[1])
    )


def _position(alias: Alias) -> str:
    shares = [
        f"a {role} of {getattr(alias, f'{role}_percent'):g}% to version {version.label}"
        if (version := getattr(alias, role))
        else f"no {role}"
        for role in ROLES
    ]
    return f"The alias {alias} is at version {alias.version.label}, with {' and '.join(shares)}."


@admin.register(Alias)
class AliasAdmin(OperationAdmin):
    form = AliasForm
    list_display = ["__str__", "version", "split_text", "shadow_text", "previous"]
    search_fields = ["model__name", "name"]
    change_form_template = "admin/ortsite/alias.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Alias]:
        return Alias.objects.select_related("model", "version__model", "previous__model", *ROLES)

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        return (
            [(None, {"fields": ["version"]}), *SHARES]
            if obj
            else [(None, {"fields": ["name", "version"]})]
        )

    def get_urls(self) -> list[URLPattern]:
        return [self.own_page("rollback", self.rollback), *super().get_urls()]

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        if alias := kwargs.get("obj"):
            results = shadow_results(alias.counter_id) if alias.shadow else None
            context.update(title=str(alias), subtitle=None, shadow_results=results)
            context["shadow_error"] = _shadow_error(alias) if results and results.failed else None
            compared = (alias.version, alias.split) if alias.split else ()
            context["split_totals"] = [
                (each, charts_context(request, each)["totals"]) for each in compared
            ]
            context["shown"] = hidden_field(state_of(alias))
            context["stopped"] = [
                each for each in Destination.of(alias).versions if not each.serving
            ]
        return super().render_change_form(request, context, *args, **kwargs)

    def page_after_saving(self, alias: Alias) -> str:
        return page_of(alias)

    @method_decorator(require_POST)
    def rollback(self, request: HttpRequest, pk: int) -> HttpResponse:
        alias = self.record_for(request, pk, "change_alias")
        try:
            moved = Submission(request).perform(
                lambda: roll_back(actor(request), alias.model.name, alias.name),
                lambda: current_state(alias, state_of),
            )
        except ServerError as error:
            messages.error(request, sentence(error))
        else:
            messages.success(request, _position(moved))
        return HttpResponseRedirect(page_of(alias))

    def removal(self, alias: Alias) -> Removal:
        consequences = [
            f"Calls that name {alias} get a 404, and no longer version {alias.version.label}."
        ]
        if alias.name == PRODUCTION:
            consequences.append(
                "So do calls that name no version, unless one is served from the model folder or "
                "the command line."
            )
        consequences += [f"Its {role} ends." for role in ROLES if getattr(alias, role)]
        if alias.previous:
            consequences.append(f"Its way back to version {alias.previous.label} is forgotten.")
        if alias.model.keep_versions:
            consequences.append('It no longer protects its versions from "Keep versions".')
        return Removal(
            lambda caller: delete_alias(caller, alias.model.name, alias.name),
            consequences,
            f"The alias {alias} is deleted. Its versions are still there.",
        )

    @admin.display(description="Split")
    def split_text(self, alias: Alias) -> str | None:
        if not alias.split:
            return None
        errors = _error_percent(alias.split)
        # Callers' own mistakes reach both versions alike.
        trouble = f"{errors:.3g}% errors" if errors > _error_percent(alias.version) else ""
        return _badges(f"{alias.split_percent:g}% to {alias.split.label}", alias.split, trouble)

    @admin.display(description="Shadow")
    def shadow_text(self, alias: Alias) -> str | None:
        if not alias.shadow:
            return None
        failed = shadow_results(alias.counter_id).failed
        share = f"{alias.shadow_percent:g}% on {alias.shadow.label}"
        return _badges(share, alias.shadow, f"{failed:,} failed" if failed else "")
