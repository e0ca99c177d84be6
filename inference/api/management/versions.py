"""Versions: searching, uploading, changing and downloading them."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import batched
from typing import Any

from django.db import DatabaseError

from inference.api.http.conditions import ConditionalView
from inference.api.http.lists import Listing, listing, yes_or_no
from inference.api.http.messages import ApiRequest, Reply, json_reply, no_content
from inference.api.http.views import READ, UPLOAD, WAY_BACK, ApiView
from inference.api.management.serializers import VersionSerializer
from inference.codecs.json.budget import parse_settings
from inference.errors import BadRequest, ServerError, blaming
from inference.operations import versions
from inference.operations.ingest.staging import MODEL_FILE, Staged, check_size, staging
from inference.operations.lookups import (
    check_label,
    find_version,
    get_model,
    get_preset,
    get_version,
)
from inference.operations.notes import annotate, clean_notes
from inference.operations.searching import Rank, find_versions, id_of
from inference.operations.sessions.choices import settings_to_keep
from inference.operations.task_settings import state_settings
from inference.schema.notes import NOTES
from inference.schema.option_kinds import Body, Group, ListOf, Text, Whole, refusal
from inference.system import tars
from inference.tasks.table import STATED
from models_app.models import Origin, Version

PRESET = Text("By default `auto`, or the one that it has.")
VERSION_CHANGE = Body(
    fields={"preset": PRESET, **STATED.fields, **NOTES.fields},
    example={"description": "Trained on the winter's orders.", "metrics": {"auc": 0.91}},
)
# What may come before the model in an upload, so that the version is never without it.
DETAILS = Body(fields={**STATED.fields, **NOTES.fields, "source": Text()})
UPLOAD_QUERY = Group(
    fields={
        "preset": PRESET,
        "json_length": Whole(
            "The body starts with this many bytes of JSON: the settings and notes that a PATCH "
            "takes, and `source`.",
            1,
            2**20,
        ),
    }
)
DELETE_QUERY = Group(
    fields={"force": yes_or_no(WAY_BACK), "stop": yes_or_no("End its session too, if it has one.")}
)


def version_json(request: ApiRequest, version: Version) -> Any:
    return _serializer(request).to_representation(get_version(version.model.name, version.label))


def _serializer(request: ApiRequest) -> VersionSerializer:
    return VersionSerializer(context={"catalogue": request.latest_catalogue()})


class AllVersions(ApiView):
    parameters = listing(
        search=Text("Words that its name, label, description, tags or source must all have."),
        tag=ListOf("NAME, or NAME=VALUE."),
        metric=ListOf("NAME, or NAME with one of = != < <= > >= and a number."),
        served=yes_or_no("Only those that are served, or only the others."),
        order=Text("`oldest` (the default), `newest`, `highest:METRIC` or `lowest:METRIC`."),
    )

    def get(self, request: ApiRequest, model: str | None = None) -> Reply:
        asked = Listing(request, self.parameters)
        given = asked.given
        found = get_model(model).versions.all() if model else Version.objects.all()
        if request.user.models:
            found = found.filter(model__name__in=request.user.models)
        if "served" in given:
            found = found.filter(session__isnull=given["served"] == "false")
        conditions = given.get("search", ""), given.get("tag", ()), given.get("metric", ())
        ranks = find_versions(found, *conditions, given.get("order", "oldest"))
        if "after" in given:
            after = _read_rank(given["after"])
            ranks = [rank for rank in ranks if rank > after]
        describe = _serializer(request).to_representation
        return asked.reply(
            _load(ranks), lambda pair: "{}_{}".format(*pair[0]), lambda pair: describe(pair[1])
        )


class Versions(AllVersions):
    """Those of one model."""


def _read_rank(text: str) -> Rank:
    try:
        place, number = text.split("_")
        return float(place), int(number)
    except ValueError:
        raise refusal("after", "the value that the header `Link` gave", text) from None


def _load(ranks: list[Rank]) -> Iterator[tuple[Rank, Version]]:
    """Leaves out any that has been deleted since it was ranked."""
    whole = Version.objects.select_related("model", "session__preset").prefetch_related("aliases")
    for some in batched(ranks, 50, strict=False):
        loaded = whole.in_bulk([id_of(rank) for rank in some])
        yield from ((rank, loaded[id_of(rank)]) for rank in some if id_of(rank) in loaded)


class OneVersion(ConditionalView):
    # A PATCH of anything but notes needs `manage`, which its operation checks.
    scopes = {**ApiView.scopes, "PUT": UPLOAD, "PATCH": UPLOAD}
    parameters = {"PUT": UPLOAD_QUERY, "DELETE": DELETE_QUERY}
    bodies = {"PATCH": VERSION_CHANGE}

    def find(self) -> Version:
        return get_version(self.kwargs["model"], self.kwargs["version"])

    def get(self, request: ApiRequest, model: str, version: str) -> Reply:
        return json_reply(_serializer(request).to_representation(get_version(model, version)))

    def put(self, request: ApiRequest, model: str, version: str) -> Reply:
        query = self.query()
        preset = query.get("preset")
        versions.check_upload(request.user, model, version, preset)
        details = _read_details(request, query["json_length"]) if "json_length" in query else {}
        notes = clean_notes(_part(details, NOTES))
        check_size(request.left or 0)
        with staging() as stage:
            stage.add(MODEL_FILE, request)
            source = details.get("source", "")
            staged = Staged(stage.finish(), Origin.UPLOAD, _part(details, STATED), source, notes)
            added, is_new = versions.add_version(request.user, model, version, staged, preset)
        return json_reply(version_json(request, added), 201 if is_new else 200)

    def patch(self, request: ApiRequest, model: str, version: str) -> Reply:
        found, given = get_version(model, version), self.body()
        settings, notes = _part(given, STATED), _part(given, NOTES)
        if bool(settings) + bool(notes) + ("preset" in given) != 1:
            raise BadRequest(
                f"the body needs either `preset`, or the settings {_names(STATED)}, or the notes "
                f"{_names(NOTES)}"
            )
        if notes:
            changed = annotate(request.user, found, notes)
        elif settings:
            changed = state_settings(request.user, found, settings)
        else:
            own = settings_to_keep(found)[1]
            changed = versions.set_session(request.user, found, get_preset(given["preset"]), own)
        return json_reply(version_json(request, changed))

    def delete(self, request: ApiRequest, model: str, version: str) -> Reply:
        stop = self.query().get("stop") == "true"
        versions.delete_version(request.user, model, version, self.is_forced(), stop)
        return no_content()


def _read_details(request: ApiRequest, length: int) -> dict[str, Any]:
    with blaming("the JSON before the model (json_length)"):
        return DETAILS.clean(parse_settings(request.read(length)), "its top")


def _part(given: dict[str, Any], group: Group) -> dict[str, Any]:
    return {name: given[name] for name in group.fields if name in given}


def _names(group: Group) -> str:
    return " or ".join(f"`{name}`" for name in group.fields)


class VersionFiles(ApiView):
    scopes = {"GET": UPLOAD, "HEAD": UPLOAD}  # A key that may run a model may not take it away.

    def dispatch(self, request: Any, model: str, version: str) -> Any:
        """A nested label may itself end in `/files`, and this address is then that version's."""
        label, is_label = f"{version}/files", False
        with suppress(ServerError, DatabaseError):  # The usual path meets it again, and replies.
            if not self._refusal:
                self.authenticate(request.catalogue).require(READ, model)
                is_label = bool(find_version(model, check_label(label, nested=True)))
        if not is_label:
            return super().dispatch(request, model=model, version=version)
        return OneVersion().dispatch(request, model=model, version=label)

    def get(self, request: ApiRequest, model: str, version: str) -> Reply:
        found = get_version(model, version)
        reply = Reply(b"", tars.MEDIA_TYPE)
        reply.stream = versions.pack(request.user, found)
        reply.headers += download_headers(found).items()
        return reply


def download_headers(version: Version) -> dict[str, str]:
    # Names and labels have no character that needs quoting here.
    name = f"{version.model.name}-{version.label.replace('/', '-')}.tar"
    return {
        "Content-Disposition": f'attachment; filename="{name}"',
        "X-Model-Version": version.label,
        "X-Model-Digest": version.digest,
    }
