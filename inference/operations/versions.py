"""Adds and deletes versions and models."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from inference.catalogue.callers import Caller
from inference.catalogue.loading import obtain_content
from inference.errors import Conflict, LoadFailed
from inference.operations.aliases import Destination, point_alias, remove_alias
from inference.operations.changes import RACE, changing, record
from inference.operations.ingest import confinement
from inference.operations.ingest.staging import Staged
from inference.operations.lookups import (
    check_description,
    check_label,
    check_name,
    find_default,
    find_version,
    get_model,
    get_preset,
    get_version,
)
from inference.operations.names import check_unneeded
from inference.operations.retention import prune, remove_version
from inference.operations.sessions.choices import settings_to_keep
from inference.operations.sessions.ending import free_content
from inference.operations.sessions.serving import Serving
from inference.schema.option_kinds import Body, Number, String, Whole
from inference.schema.options import OwnOptions
from inference.system.tars import Tar
from inference.wording import quote, quote_all
from models_app import store
from models_app.defaults import default_names
from models_app.models import (
    PRODUCTION,
    SESSION_ORIGINS,
    Model,
    Preset,
    RetiredName,
    Scope,
    Version,
)

MODEL_CHANGE = Body(
    fields={
        "description": String(null="refused"),
        "min_pass_percent": Number(
            "The share of the examples that a version must pass.", 0, 100, null="refused"
        ),
        "keep_versions": Whole(
            "How many of the newest versions are kept; null keeps all.", 1, null="kept"
        ),
    },
    example={"description": "Scores an order.", "min_pass_percent": 100},
)


def check_upload(actor: Caller, name: str, label: str, preset: str | None) -> None:
    """Refuses what can be refused before a byte of the model is read."""
    actor.require(Scope.UPLOAD, name)
    check_name(name, "a model's name")
    check_label(label)
    if preset is not None:
        get_preset(preset)


def next_label(name: str) -> str:
    labels = [
        *Version.objects.filter(model__name=name).values_list("label", flat=True),
        *RetiredName.objects.filter(model__name=name).values_list("name", flat=True),
    ]
    return str(max((int(label) for label in labels if label.isdecimal()), default=0) + 1)


def add_version(
    actor: Caller,
    name: str,
    label: str,
    staged: Staged,
    preset: str | None = None,
    overwrite: bool = False,
    own: OwnOptions | None = None,
    may_be_first: bool = True,
) -> tuple[Version, bool]:
    """Stores and serves a version, and says whether it is new. With no preset it keeps its own.

    `own` are options for a session that is new. They must have been checked already. Unless it
    `may_be_first`, it does not become `production` even as its model's first upload.
    """
    check_upload(actor, name, label, preset)
    known = find_version(name, label)
    session = known and known.serving
    is_same = known and known.digest == staged.content.digest
    kept_preset, kept_own = settings_to_keep(known if session or is_same else None)
    chosen = kept_preset if preset is None else get_preset(preset)
    if known and is_same and (not session or chosen != session.preset or _restates(known, staged)):
        actor.require(Scope.MANAGE, name)  # This would undo what someone with that scope did.
    own = kept_own if session else own or kept_own
    if own is kept_own and chosen != kept_preset:
        own.pop("preset", None)

    @contextmanager
    def around() -> Iterator[None]:
        if session and settings_to_keep(find_version(name, label)) != settings_to_keep(known):
            raise Conflict(f"{known} {RACE}")  # What it keeps would undo that change.
        with _keeping_default(actor, name, label, may_be_first):
            yield

    added = Serving(
        actor,
        name,
        label,
        chosen,
        own,
        staged=staged,
        exist_ok=True,
        overwrite=overwrite,
    ).carry_out(around=around)
    prune(actor, name)
    return added


def _restates(known: Version, staged: Staged) -> bool:
    """Says whether the same files would come with other settings, and so give other answers."""
    return any((each or None) != known.stated.get(name) for name, each in staged.stated.items())


@contextmanager
def _keeping_default(actor: Caller, name: str, label: str, may_be_first: bool) -> Iterator[None]:
    """Callers who name no version keep theirs. A model's first upload becomes `production`."""
    versions = Version.objects.filter(model__name=name)
    default, is_new = find_default(name), not versions.filter(label=label).exists()
    is_first = may_be_first and not (
        versions.exclude(origin__in=SESSION_ORIGINS).exists()
        or RetiredName.objects.filter(model__name=name).exists()
    )
    yield
    if default_names(Model.objects.filter(name=name)).get(name) == PRODUCTION:
        return
    if default and (is_new or find_default(name) != default):
        point_alias(actor, PRODUCTION, Destination(default))
    elif is_new and is_first:
        point_alias(actor, PRODUCTION, Destination(get_version(name, label)))


def set_session(actor: Caller, version: Version, preset: Preset | None, own: OwnOptions) -> Version:
    """Serves a stored version, or changes how it is served, with no failed request."""
    name = version.model.name
    actor.require(Scope.MANAGE, name)
    confinement.check_options(actor, own, kept=settings_to_keep(version)[1])
    own = own.copy()
    own.pop("preset", None)
    return Serving(actor, name, version.label, preset, own, exist_ok=True).carry_out()[0]


def pack(actor: Caller, version: Version) -> Tar:
    """Returns a version's files. They are fetched from the store first, if this host lacks them."""
    actor.require(Scope.UPLOAD, version.model.name)
    try:
        obtain_content(version.digest)
        files = {name: store.local_path(version.digest, name) for name in version.files}
        return Tar(files, version.created_at.timestamp())
    except LoadFailed as error:
        raise Conflict(f"{version} cannot be downloaded: {error}") from None
    except FileNotFoundError:
        raise Conflict(f"{version} {RACE}") from None


def delete_version(
    actor: Caller, name: str, label: str, force: bool = False, stop: bool = False
) -> None:
    """`force` deletes a version that only a rollback needs, and `stop` one that is served."""
    actor.require(Scope.MANAGE, name)
    with changing():
        version = get_version(name, label)
        check_unneeded(version, force)
        if version.serving and not stop:
            raise Conflict(
                f"{version} is in use: end its session first (DELETE /api/sessions/{version})"
            )
        remove_version(actor, version)
    free_content(version.digest)


def change_model(actor: Caller, name: str, changes: Mapping[str, object]) -> Model:
    """`changes` may have any of MODEL_CHANGE's fields."""
    actor.require(Scope.MANAGE, name)
    after = MODEL_CHANGE.clean(changes, "the body")
    check_description(after.get("description", ""))
    with changing():
        model = get_model(name)
        before = {field: getattr(model, field) for field in after}
        if before != after:
            record(actor, "change model", model, before, after)
        Model.objects.filter(pk=model.pk).update(**after)
    prune(actor, name)
    return get_model(name)


def delete_model(actor: Caller, name: str, force: bool = False) -> None:
    """`force` deletes it with its aliases, versions and examples."""
    actor.require(Scope.MANAGE, name)
    with changing():
        model = get_model(name)
        versions, examples = list(model.versions.all()), model.examples.count()
        if not force and (versions or examples):
            labels = quote_all(version.label for version in versions)
            held = f"versions ({labels})" if versions else f"{examples} examples"
            raise Conflict(
                f"{quote(name)} is in use: delete its {held} first, or add ?force=true (--force) "
                "to delete it with all that it holds"
            )
        for alias in model.aliases.all():
            remove_alias(actor, alias)
        for version in versions:
            remove_version(actor, version)
        record(
            actor, "delete model", model, {"description": model.description, "examples": examples}
        )
        model.examples.all().only("pk").delete()
        model.delete()
    for digest in {version.digest for version in versions}:
        free_content(digest)
