"""Checks that a version can be served as asked, and works out its settings."""

from collections.abc import Mapping
from dataclasses import dataclass

from inference.catalogue.callers import Caller
from inference.engine.report import LoadReport
from inference.errors import Conflict
from inference.operations import names
from inference.operations.checks import gates
from inference.operations.checks.evaluating import Candidate
from inference.operations.ingest.staging import Content, Staged
from inference.operations.load_check import (
    SessionFindings,
    check_loading,
    check_options_fit,
    stored_content,
)
from inference.operations.lookups import find_version
from inference.operations.task_settings import DetectedTasks, detect_tasks, save_tasks
from inference.schema.options import OwnOptions
from inference.tasks.table import ADAPTERS
from inference.wording import quote
from models_app.models import (
    Alias,
    Origin,
    Preset,
    Version,
)

# Raise this when the batching proof or the tasks' settings would come out differently.
RULES_EDITION = 4


@dataclass(frozen=True)
class CheckedSession:
    """What the checks of a session have found."""

    report: LoadReport
    findings: SessionFindings
    tasks: DetectedTasks | None  # None if the settings that are stored still hold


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
