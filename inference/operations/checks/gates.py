"""The checks that a version must pass before an alias sends it traffic."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

from inference.codecs.columns import Table, column_breaks
from inference.codecs.exchange import TaskSettings
from inference.codecs.mlflow import reply_breaks
from inference.errors import BadRequest, Conflict, ServerError
from inference.monitoring.cluster_status import ClusterStatus
from inference.operations.checks import dependents
from inference.operations.checks.evaluating import (
    Candidate,
    Swap,
    check_examples,
    embeddings_of,
    target_of,
)
from inference.operations.names import aliases_needing
from inference.schema.compatibility import breaks
from inference.schema.embedding_space import why_another_space
from inference.schema.signature import Signature
from inference.tasks.table import main_task, supported
from inference.tasks.task import Task
from inference.wording import LONGEST_LIST, quote_all
from models_app.models import PRODUCTION, Version

GATES = ("signature", "examples", "embeddings", "pipelines")

_alongside = ContextVar[Sequence[Swap]]("alongside", default=())


@dataclass(frozen=True)
class Finding:
    check: str  # one of GATES
    version: str
    passed: bool
    summary: str
    differences: list[str]

    def __str__(self) -> str:
        return (
            f"Version {self.version} fails the check '{self.check}': {self.summary} "
            f"({'; '.join(self.differences)})."
        )


def check_loads(version: Version) -> None:
    """No override gets past this."""
    if not version.serving:
        raise Conflict(
            f"{version} is not served, so the alias's callers would fail; serve it first"
        )
    if failure := ClusterStatus().workers.failures.get(version.session.counter_id):
        raise Conflict(f"{version} cannot take traffic: {failure}")


def findings(version: Version, current: Version | None) -> list[Finding]:
    """`current` is the version that the alias's callers are used to."""
    return [_signature(version, current), *_on_answers(Candidate.of(version), current)]


def check_replacement(candidate: Candidate, current: Version) -> None:
    """Other content beneath an alias must give the right answers, as a move would have to."""
    refusal = f"{current} keeps its content, as a pipeline needs it"
    _check_pipelines(Swap(dependents.names_of(current), candidate), current, refusal)
    aliases = aliases_needing(current)
    if not aliases:
        return
    lost = list(_lost_tasks(current.adapters, candidate.task_settings))
    table = Table.of(candidate.report.signature, candidate.task_settings)
    lost += column_breaks(target_of(current).table, table)
    lost += reply_breaks(current.adapters, candidate.task_settings)
    findings = [_suits(candidate.label, current, lost), *_on_answers(candidate, current)]
    if failed := [str(each) for each in findings if not each.passed]:
        raise Conflict(
            f"{current} keeps its content, as the alias {quote_all(aliases)} needs it. "
            f"{' '.join(failed)} Add the new content under a new label, and move the alias"
        )


def check_new_default(candidate: Candidate, current: Version) -> None:
    refusal = f"{candidate} is not served, as it would be the default that a pipeline follows"
    _check_pipelines(Swap({None}, candidate), current, refusal)


def for_followers(version: Version, alias: str, current: Version) -> list[Finding]:
    """Checks the pipelines that follow an alias, as if it had moved to this version."""
    names = frozenset({alias, None} if alias == PRODUCTION else {alias})
    if pipelines := dependents.calling(version.model.name, names):
        return list(_on_pipelines(pipelines, Swap(names, Candidate.of(version)), current))
    return []


@contextmanager
def swapping_together(swaps: Sequence[Swap]) -> Iterator[None]:
    """In this block, a pipeline is checked with all these steps, as one change brings them all."""
    token = _alongside.set(swaps)
    try:
        yield
    finally:
        _alongside.reset(token)


def _check_pipelines(swap: Swap, current: Version, refusal: str) -> None:
    found = _on_pipelines(dependents.calling(current.model.name, swap.names), swap, current)
    if failed := [str(each) for each in found if not each.passed]:
        raise Conflict(f"{refusal}. {' '.join(failed)}")


def _on_pipelines(pipelines: list[Version], swap: Swap, current: Version) -> Iterator[Finding]:
    """One that would no longer fit together raises Conflict, as no override could help."""
    for version in pipelines:
        now = Candidate.of(version)
        changed = replace(now, swaps=(*_alongside.get(), swap))
        try:
            changed.runnable().plan()
        except BadRequest as error:
            raise Conflict(f"that would break the pipeline {version}, as {error}") from None
        failed = [each for each in _on_answers(changed, version) if not each.passed]
        # A pipeline that fails its examples already must not keep its steps from being mended.
        if any(each.check == "examples" for each in failed) and not _examples(now).passed:
            failed = [each for each in failed if each.check != "examples"]
        # A step is fed by position, so columns that have moved give wrong answers and no error.
        table = Table.of(swap.candidate.report.signature, swap.candidate.task_settings)
        if moved := list(column_breaks(target_of(current).table, table))[:LONGEST_LIST]:
            failed.append(Finding("pipelines", version.label, False, "its columns differ", moved))
        verdict = ", and ".join(each.summary for each in failed) or "it passes its checks"
        differences = [line for each in failed for line in each.differences]
        summary = f"the pipeline {version} would call it, and {verdict}"
        yield Finding("pipelines", swap.candidate.label, not failed, summary, differences)


def evidence(version: Version) -> object:
    """Returns all that a check of this version rests on, which a change compares as it commits."""
    model, session = version.model, version.serving
    preset = session and session.preset
    return (
        (model.examples_revision, model.min_pass_percent),
        (version.pk, version.digest, version.adapters),
        session and (session.option, preset and preset.options),
    )


def _on_answers(candidate: Candidate, current: Version | None) -> list[Finding]:
    return [_examples(candidate), *(_embeddings(candidate, current) if current else ())]


def _embeddings(candidate: Candidate, current: Version) -> Iterator[Finding]:
    """Callers keep vectors, and compare them with those that the same name gives them later."""
    for task in _embedding_tasks(current.adapters):
        if task not in _embedding_tasks(candidate.task_settings):
            continue
        try:
            old, new = (embeddings_of(each, task) for each in (Candidate.of(current), candidate))
            difference = why_another_space(old, new)
        except ServerError as error:
            difference = f"they cannot be compared: {error}"
        differences = [difference] if difference else []
        settings = current.adapters[task.name], candidate.task_settings[task.name]
        differences += task.embedding_changes(*settings)[:LONGEST_LIST]
        verdict = "cannot" if differences else "can"
        summary = f"its embeddings of {task.noun} {verdict} be mixed with version {current.label}'s"
        yield Finding("embeddings", candidate.label, not differences, summary, differences)


def _embedding_tasks(stored: TaskSettings) -> list[Task]:
    return [task for task in supported(stored) if task.embeds(stored[task.name])]


def _served_signature(version: Version) -> Signature:
    return Signature.from_json((version.serving or version).signature)


def _signature(candidate: Version, current: Version | None) -> Finding:
    if current is None:
        return Finding("signature", candidate.label, True, "the alias has no callers yet", [])
    differences = list(breaks(_served_signature(current), _served_signature(candidate)))
    differences += column_breaks(target_of(current).table, target_of(candidate).table)
    differences += reply_breaks(current.adapters, candidate.adapters)
    differences += _lost_tasks(current.adapters, candidate.adapters)
    return _suits(candidate.label, current, differences)


def _suits(label: str, current: Version, differences: list[str]) -> Finding:
    summary = (
        f"it would {'break' if differences else 'suit'} the callers of version {current.label}"
    )
    return Finding("signature", label, not differences, summary, differences[:LONGEST_LIST])


def _lost_tasks(old: TaskSettings, new: TaskSettings) -> Iterator[str]:
    for task in supported(old):
        if reason := task.why_unsupported(new):
            yield f"it does not take {task.noun}: {reason}"
        elif task.embeds(old[task.name]) and not task.embeds(new[task.name]):
            yield f"it no longer gives embeddings of {task.noun}"
    # A call to the version's own address names no task, and would get another's answer.
    was, now = main_task(old), main_task(new)
    if was and now and was is not now:
        yield f"it is {now.kind}, and not {was.kind}"


def _examples(candidate: Candidate) -> Finding:
    outcomes = check_examples(candidate)
    if not outcomes:
        return Finding("examples", candidate.label, True, "the model has no examples", [])
    percent = round(100 * sum(each.score for each in outcomes) / len(outcomes), 6)
    needed = candidate.model.min_pass_percent
    differences = [f"{each.example}: {each.detail}" for each in outcomes if each.score < 1]
    summary = f"it passes {percent:.4g}% of the examples, and {needed:g}% must pass"
    return Finding(
        "examples", candidate.label, percent >= needed, summary, differences[:LONGEST_LIST]
    )
