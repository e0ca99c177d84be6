"""Starts, changes and ends the serving of a version."""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import TypedDict

from django.conf import settings

from inference.catalogue.callers import Caller
from inference.catalogue.loading import load_checker
from inference.engine.report import LoadReport
from inference.errors import Conflict, NotFound
from inference.monitoring.cluster_status import other_hosts
from inference.operations import names
from inference.operations.changes import RACE, changing, ensure_in_effect, record
from inference.operations.checks import gates
from inference.operations.checks.evaluating import Candidate
from inference.operations.ignored import log_ignored
from inference.operations.ingest.staging import Content, Staged, storage_failures_explained
from inference.operations.load_check import (
    SessionFindings,
    check_loading,
    check_options_fit,
    stored_content,
)
from inference.operations.lookups import find_default, find_version, get_preset, get_version
from inference.operations.notes import save_notes
from inference.operations.pipelines.steps import check_reach
from inference.operations.task_settings import DetectedTasks, detect_tasks, save_tasks
from inference.schema.options import OwnOptions
from inference.tasks.table import ADAPTERS
from inference.wording import quote
from models_app import store
from models_app.defaults import default_names, latest
from models_app.models import (
    DEFAULT_PRESET,
    PRODUCTION,
    SESSION_ORIGINS,
    Alias,
    Model,
    Origin,
    Preset,
    Scope,
    Session,
    Version,
)

# Raise this when the batching proof or the tasks' settings would come out differently.
RULES_EDITION = 3

type Around = Callable[[], AbstractContextManager[None]]


@dataclass(frozen=True)
class CheckedSession:
    """What the checks of a session have found."""

    report: LoadReport
    findings: SessionFindings
    tasks: DetectedTasks | None  # None if the settings that are stored still hold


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
            version = _save_version(actor, self.name, self.label, version, staged, checked.report)
            save_notes(actor, version, staged.notes)
        assert version
        if checked.tasks:
            save_derived(actor, version, checked.report, checked.tasks)
        _save_session(actor, version, self.preset, self.own, checked.findings)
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


def check_servable(
    name: str, label: str, staged: Staged | None, exist_ok: bool, overwrite: bool = False
) -> Version | None:
    """Returns the version that has this label, if there is one and it may be served anew."""
    if Alias.objects.filter(model__name=name, name=label).exists():
        raise Conflict(
            f"{quote(label)} is an alias of {quote(name)}, so it cannot be a version too"
        )
    version = find_version(name, label)
    if version and version.serving and not exist_ok:
        raise Conflict(f"the session {version} already exists")
    if staged and not (version and version.digest == staged.content.digest):
        names.check_label_may_take(name, label, staged, overwrite)
    return version


def check_session(
    known: Version | None, staged: Staged | None, preset: Preset | None, own: OwnOptions
) -> CheckedSession:
    """Runs every check that needs the model loaded, and changes nothing."""
    content = staged.content if staged else known and stored_content(known)
    assert content
    options = preset.options if preset else None
    report = check_loading(content, options, own)
    session = known.serving if known else None
    # What an earlier release has accepted may be served again as it is, at a start or a reload.
    if not (session and (session.preset, session.option) == (preset, own)):
        check_options_fit(report, options, own)
    findings = SessionFindings.of(report, options, own, content.triton_config)
    is_current = known and findings.has_signature_of(session) and _is_current(known, staged, report)
    stated = staged.stated if staged else {}
    tasks = None if is_current else find_tasks(known, content, stated, report)
    if known and tasks and known.digest != content.digest:
        candidate = Candidate(known.model, known.label, content, preset, own, tasks.in_effect)
        gates.check_replacement(candidate, known)
    return CheckedSession(report, findings, tasks)


def _is_current(known: Version, staged: Staged | None, report: LoadReport) -> bool:
    """Says whether what has been worked out from the version's files still holds."""
    if (known.rules_edition, known.unproved_because) != (RULES_EDITION, report.unproved_because):
        return False
    if staged is None:
        return True
    # A task may have been refused for a passing reason, such as that its check ran out of time.
    has_refusal = any(ADAPTERS[name].why_unsupported(known.adapters) for name in known.adapters)
    is_same = known.digest == staged.content.digest and not staged.stated
    return is_same and staged.origin != Origin.UPLOAD and not has_refusal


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


def find_tasks(
    known: Version | None, content: Content, stated: Mapping[str, object], report: LoadReport
) -> DetectedTasks:
    before = known.stated if known else {}
    # What was stated for other content would override these files, and give wrong answers.
    is_replaced = known and known.digest != content.digest
    changes = {**dict.fromkeys(before if is_replaced else ()), **stated}
    return detect_tasks(content, report.signature, before, changes)


def save_derived(actor: Caller, version: Version, report: LoadReport, tasks: DetectedTasks) -> None:
    """Stores what today's rules have worked out from a version's files. For use within a change."""
    save_tasks(actor, version, tasks)
    version.unproved_because, version.rules_edition = report.unproved_because, RULES_EDITION
    version.save(update_fields=["unproved_because", "rules_edition"])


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


def _save_version(
    actor: Caller,
    name: str,
    label: str,
    version: Version | None,
    staged: Staged,
    report: LoadReport,
) -> Version:
    content = staged.content
    if version and version.digest == content.digest:
        if staged.origin == Origin.UPLOAD:  # From now on, its content never changes.
            version.origin = Origin.UPLOAD
        version.triton_config = content.triton_config
        version.source = staged.source or version.source
        version.save(update_fields=["origin", "triton_config", "source"])
        return version
    before, origin = version and {"digest": version.digest}, staged.origin
    if retired := names.find_retired(name, label):
        origin = Origin.UPLOAD if retired.origin == Origin.UPLOAD else origin
        retired.delete()
    version, _ = Version.objects.update_or_create(
        model=Model.objects.get_or_create(name=name)[0],
        label=label,
        defaults={
            "digest": content.digest,
            "entry": content.entry,
            "files": content.files,
            "size": content.size,
            "triton_config": content.triton_config,
            "pipeline": content.pipeline,
            "origin": origin,
            "source": staged.source,
            # What was said of other content is not true of this.
            "description": "",
            "tags": {},
            "metrics": {},
            "signature": report.stored_signature,
            **report.facts,
        },
    )
    action = "replace version" if before else "add version"
    record(actor, action, version, before, {"digest": content.digest})
    return version


def _save_session(
    actor: Caller,
    version: Version,
    preset: Preset | None,
    own: OwnOptions,
    findings: SessionFindings,
) -> None:
    fields = {"preset": preset, "option": own, **vars(findings)}
    previous = Session.objects.filter(version=version).first()
    session, _ = Session.objects.update_or_create(version=version, defaults=fields)
    Version.objects.filter(pk=version.pk).update(unloaded_session=None)
    before, after = previous and session_settings(previous), session_settings(session)
    if before != after:
        record(actor, "change session" if previous else "start session", version, before, after)


class SessionSettings(TypedDict):
    """What a user has chosen for a session, as the history and `unloaded_session` store it."""

    preset: str | None
    option: OwnOptions


def session_settings(session: Session) -> SessionSettings:
    return {"preset": session.preset.name if session.preset else None, "option": session.option}


def settings_to_keep(version: Version | None) -> tuple[Preset | None, OwnOptions]:
    """Returns those that it is served with, or was before it was stopped, or else the default."""
    if version and version.serving:
        return version.session.preset, version.session.option.copy()
    last = (version and version.last_session) or {"preset": DEFAULT_PRESET, "option": {}}
    if last["preset"] is None:
        return None, last["option"].copy()
    preset = Preset.objects.filter(name=last["preset"]).first()
    return preset or get_preset(DEFAULT_PRESET), last["option"].copy()


def end_session(actor: Caller, name: str, label: str, force: bool = False) -> None:
    """The version stays stored. `force` ends a session that only a rollback needs."""
    actor.require(Scope.MANAGE, name)
    with changing():
        version = get_version(name, label)
        if version.serving is None:
            raise NotFound(f"there is no session of {quote(name)} at version {quote(label)}")
        if version.origin not in SESSION_ORIGINS or label != version.label:
            names.check_unneeded(version, force)
        remove_session(actor, version.session)


def remove_session(actor: Caller, session: Session) -> None:
    record(actor, "end session", session, session_settings(session))
    ending = {"counter_id": session.counter_id, "ended_at": time.time()}
    Version.objects.filter(session=session).update(
        last_session={**session_settings(session), **ending}
    )
    session.delete()


def free_content(digest: str) -> None:
    if store.release(digest):
        load_checker().forget(digest)
