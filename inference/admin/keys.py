"""API keys. A key is shown once, and is revoked and not deleted, so that its name stays known."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import OuterRef, QuerySet, Subquery, Sum
from django.db.models.functions import Coalesce
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from inference.admin.base import render_page
from inference.admin.charts import key_charts_context
from inference.admin.editing.consent import Consent
from inference.admin.editing.forms import OperationForm
from inference.admin.editing.pages import OperationAdmin
from inference.admin.editing.removals import Removal
from inference.catalogue.callers import Caller
from inference.operations.keys import A_LIMIT, LIMITS, change_key, create_key, revoke_key
from inference.operations.preconditions import fingerprint
from inference.templatetags.figures import count
from inference.wording import LONGEST_LIST, nearest, quote
from models_app.models import ApiKey, KeyUsage, Model

DESCRIBED = ["name", "prefix", "scope", "models_allowed", "state", "last_used_at", "expires_at"]


class NewKeyForm(OperationForm):
    models = forms.CharField(
        label="Allowed models",
        required=False,
        help_text="Names, with spaces or commas between. Empty means all.",
    )

    def clean_models(self) -> list[str]:
        names: list[str] = self.cleaned_data["models"].replace(",", " ").split()
        if self.cleaned_data["models"] and not names:
            raise forms.ValidationError("This names no model. Leave it empty to allow all.")
        return names

    def consent_needed(self) -> Consent | None:
        doubts = ", and ".join(self._doubts())
        return Consent(fingerprint(doubts), "Make the key anyway.", doubts) if doubts else None

    def perform(self, caller: Caller) -> ApiKey:
        key, secret = create_key(caller, **self.cleaned_data)
        key.secret = secret  # type: ignore[attr-defined]  # for the one page that shows it
        return key

    def _doubts(self) -> Iterator[str]:
        """A key may be for a model to come, but such a name is more often a slip."""
        if (end := self.cleaned_data["expires_at"]) and end <= timezone.now():
            yield "the key would have expired already"
        known = list(Model.objects.values_list("name", flat=True))
        for name in self.cleaned_data["models"][:LONGEST_LIST]:
            if name not in known:
                match = nearest(name, known)
                hint = f" (did you mean {quote(match)}?)" if match else ""
                yield f"there is no model {quote(name)}{hint}"

    def outcome(self) -> str:
        return ""  # The page with the secret says it.


class LimitsForm(OperationForm):
    def perform(self, caller: Caller) -> ApiKey:
        return change_key(caller, self.instance, **self.cleaned_data)


def _last_day(field: str) -> Coalesce:
    since = timezone.now() - timedelta(days=1)
    usage = KeyUsage.objects.filter(key=OuterRef("pk"), minute__gte=since)
    return Coalesce(Subquery(usage.values("key").annotate(sum=Sum(field)).values("sum")), 0)


@admin.register(ApiKey)
class KeyAdmin(OperationAdmin):
    list_display = [
        *("name", "prefix", "scope_name", "models_allowed", "state", "limits"),
        *("requests", "refusals", "last_used_at"),
    ]
    list_per_page = 50
    search_fields = ["name", "prefix", "scope"]
    change_form_template = "admin/ortsite/key.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[ApiKey]:
        keys: QuerySet[ApiKey] = super().get_queryset(request)
        return keys.annotate(day_requests=_last_day("requests"), day_refusals=_last_day("refusals"))

    def get_form(
        self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any
    ) -> Any:
        return super().get_form(
            request, obj, change, form=LimitsForm if obj else NewKeyForm, **kwargs
        )

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return [*(DESCRIBED if obj else ["name", "scope", "models", "expires_at"]), *LIMITS]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return DESCRIBED if obj else []

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name in LIMITS:
            kwargs |= {"min_value": A_LIMIT.lowest, "max_value": A_LIMIT.highest}
        return super().formfield_for_dbfield(db_field, request, **kwargs)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """A page that was opened before the key was revoked gets a conflict, and no bare 403."""
        is_revoked = obj and obj.revoked_at and request.method != "POST"
        return super().has_change_permission(request, obj) and not is_revoked

    def render_change_form(
        self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        if key := context["original"]:
            context |= {"title": f"The key {key}", "subtitle": None}
            context |= key_charts_context(request, key)
        return super().render_change_form(request, context, *args, **kwargs)

    def response_add(
        self, request: HttpRequest, obj: Any, post_url_continue: Any = None
    ) -> HttpResponse:
        """The key is not shown as a message, which Django would put in a cookie."""
        return render_page(request, "new_key.html", {"title": f"The key {obj.name}", "key": obj})

    def removal(self, key: ApiKey) -> Removal:
        return Removal(
            lambda caller: revoke_key(caller, key),
            [
                "Every call with this key is refused from the next request on.",
                "This cannot be undone.",
            ],
            f"The key {key} is revoked.",
            ["It is revoked already."] if key.revoked_at else [],
            "Revoke",
        )

    @admin.display(description="Scope", ordering="scope")
    def scope_name(self, key: ApiKey) -> str:
        return key.scope

    @admin.display(description="Models")
    def models_allowed(self, key: ApiKey) -> str:
        return ", ".join(key.allowed_models) or "all"

    def limits(self, key: ApiKey) -> str:
        limits = (key.requests_per_minute, "a minute"), (key.max_concurrent, "at once")
        return ", ".join(f"{most:,} {unit}" for most, unit in limits if most) or "none"

    @admin.display(description="Calls, 24 h", ordering="day_requests")
    def requests(self, key: Any) -> str:
        return count(key.day_requests)

    @admin.display(description="Refused", ordering="day_refusals")
    def refusals(self, key: Any) -> str:
        return count(key.day_refusals)

    def state(self, key: ApiKey) -> str:
        if key.revoked_at:
            return "revoked"
        return "expired" if key.expires_at and key.expires_at <= timezone.now() else "active"
