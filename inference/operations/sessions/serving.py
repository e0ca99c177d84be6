"""Serves a version: checks it outside any lock, and then saves it as one change."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace

from django.conf import settings

from inference.catalogue.callers import Caller
from inference.catalogue.loading import load_checker
from inference.errors import Conflict, NotFound
from inference.monitoring.cluster_status import other_hosts
from inference.operations import names
from inference.operations.changes import RACE, changing, ensure_in_effect
from inference.operations.checks import gates
from inference.operations.checks.evaluating import Candidate
from inference.operations.ingest.staging import Staged, storage_failures_explained
from inference.operations.lookups import find_default
from inference.operations.notes import save_notes
from inference.operations.pipelines.steps import check_reach
from inference.operations.sessions.checking import (
    CheckedSession,
    check_servable,
    check_session,
    save_derived,
)
from inference.operations.sessions.ending import free_content
from inference.operations.sessions.ignored import log_ignored
from inference.operations.sessions.records import save_session, save_version
from inference.schema.options import OwnOptions
from inference.wording import quote
from models_app import store
from models_app.defaults import default_names, latest
from models_app.models import (
    PRODUCTION,
    SESSION_ORIGINS,
    Model,
    Origin,
    Preset,
    Version,
)

type Around = Callable[[], AbstractContextManager[None]]


@dataclass(eq=False)
class Serving:
    """Serves the `staged` files under a label, or else the version that has it.

    It is checked within `attempting`, and then saved within `saving`. The caller has been checked.
    A session that exists is a Conflict unless `exist_ok` is set. `overwrite` lets a label from the
    command line take other content.
    """

    actor: Caller
    name: str
    label: str
    preset: Preset | None
    own: OwnOptions
    staged: Staged | None = None
    exist_ok: bool = False
    overwrite: bool = False
    changes_nothing: bool = field(default=False, init=False)
    replaced_digest: str = field(default="", init=False)

    def check(self) -> None:
        name, label, staged, preset, own = self.name, self.label, self.staged, self.preset, self.own
        self._known = known = self._find()
        if staged:
            _check_same_store()
            self._digest = staged.content.digest
        elif known:
            self._digest = known.digest
        else:
            raise NotFound(f"{quote(name)} has no version {quote(label)}")
        if staged and staged.content.pipeline and not (known and known.digest == self._digest):
            check_reach(self.actor, staged.content.pipeline)
        self._replacement = _replacement(known, self._digest)
        self._checked = checked = check_session(known, staged, preset, own)
        if staged and not known and checked.tasks and (last := _outranked(name, label, staged)):
            tasks = checked.tasks.in_effect
            candidate = Candidate(last.model, label, staged.content, preset, own, tasks)
            gates.check_new_default(candidate, last)
        if known and staged and _changes_nothing(known, staged, preset, own, checked):
            self.changes_nothing, self.version, self.is_new = True, known, False

    def save(self) -> None:
        if self.changes_nothing:
            return
        actor, staged, checked, version = self.actor, self.staged, self._checked, self._find()
        if not (version or staged) or _replacement(version, self._digest) != self._replacement:
            raise Conflict(f"{self.name}/{self.label} {RACE}")
        _check_unchanged(self.preset)
        self.is_new = version is None
        if staged:
            version = save_version(actor, self.name, self.label, version, staged, checked.report)
            save_notes(actor, version, staged.notes)
        assert version
        if checked.tasks:
            save_derived(actor, version, checked.report, checked.tasks)
        save_session(actor, version, self.preset, self.own, checked.findings)
        self.version = version
        if self._known and self._replacement:
            self.replaced_digest = self._known.digest

    def _find(self) -> Version | None:
        return check_servable(self.name, self.label, self.staged, self.exist_ok, self.overwrite)

    def carry_out(self, around: Around = nullcontext) -> tuple[Version, bool]:
        """Makes it a change of its own, and saves it within `around()`. Says if it is new."""
        with attempting([self]):
            self.check()
            if self.changes_nothing:
                ensure_in_effect()
            else:
                with saving([self]), around():
                    self.save()
        return self.version, self.is_new


@contextmanager
def attempting(servings: Sequence[Serving]) -> Iterator[None]:
    """Afterwards, it frees whichever has lost its use: the new content, or the old."""
    try:
        yield
    except Exception:
        for digest in {each.staged.content.digest for each in servings if each.staged}:
            if not Version.objects.filter(digest=digest).exists():
                load_checker().forget(digest)
        raise
    for each in servings:
        if each.replaced_digest:
            free_content(each.replaced_digest)
        if each.version.triton_config:
            for saved in Version.objects.filter(pk=each.version.pk):  # It may be deleted by now.
                log_ignored(saved)


@contextmanager
def saving(servings: Sequence[Serving]) -> Iterator[None]:
    """Moves their files into the store, and makes the block one change."""
    due = [(each, each.staged) for each in servings if each.staged and not each.changes_nothing]
    with storage_failures_explained(), ExitStack() as stack:
        are_stored = {}
        # Each digest is a lock, so all changes must take them in one order.
        for each, staged in sorted(due, key=lambda pair: pair[1].content.digest):
            content = staged.content
            if content.digest not in are_stored:
                # The others come again at every start, which must not wait for the store.
                repair = staged.origin == Origin.UPLOAD
                storing = store.storing(content.digest, content.folder, content.files, repair)
                are_stored[content.digest] = stack.enter_context(storing)
            moved = replace(content, folder=store.local_path(content.digest))
            each.staged = staged._replace(content=moved)
        with changing():
            for each, staged in due:
                if not are_stored[staged.content.digest]():
                    raise Conflict(f"{each.name}/{each.label} {RACE}")
            yield


def _outranked(name: str, label: str, staged: Staged) -> Version | None:
    """Returns the default version whose place a new one would take, as a folder's latest does."""
    default = find_default(name) if staged.origin in SESSION_ORIGINS else None
    if default is None or default_names(Model.objects.filter(name=name))[name] == PRODUCTION:
        return None
    return default if latest([default.label, label]) == label else None


def _changes_nothing(
    known: Version, staged: Staged, preset: Preset | None, own: OwnOptions, checked: CheckedSession
) -> bool:
    """Says whether it is served just so already, as the files named at a start mostly are."""
    session = known.serving
    wanted = {"option": own, **vars(checked.findings)}
    wanted = json.loads(json.dumps(wanted))  # The database gives lists for tuples.
    return (
        checked.tasks is None  # It is so only for the same content, which is not an upload.
        and session is not None
        and session.preset == preset
        and all(getattr(session, name) == value for name, value in wanted.items())
        and known.triton_config == staged.content.triton_config
        and not staged.notes
        and staged.source in ("", known.source)
        and known.unloaded_session is None
        and store.has(known.digest)
    )


def _replacement(version: Version | None, digest: str) -> object:
    """Returns what the check of other content for this version rests on.

    None if it keeps its own.
    """
    if version is None or version.digest == digest:
        return None
    return gates.evidence(version), names.aliases_needing(version)


def _check_same_store() -> None:
    for host in other_hosts():
        if not settings.STORE or host.store != settings.STORE:
            raise Conflict(
                f"the server on {quote(host.name)} uses this database, and could not fetch these "
                "files. Use its --data-dir, or give both the same --store "
                f"(it has {host.store or 'none'})"
            )


def _check_unchanged(preset: Preset | None) -> None:
    now = preset and Preset.objects.filter(pk=preset.pk).first()
    if preset and (now is None or now.options != preset.options):
        raise Conflict(f"the preset {quote(preset.name)} {RACE}")
