"""Gathers the files of a load, and serves those of one or several models as one change."""

import io
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from inference.catalogue.callers import OPERATOR, Caller
from inference.errors import BadRequest, Conflict, blaming
from inference.operations.changes import ensure_in_effect
from inference.operations.checks.dependents import names_of, replacing
from inference.operations.checks.evaluating import Candidate, Swap
from inference.operations.checks.gates import swapping_together
from inference.operations.ingest import model_folder, triton_config
from inference.operations.ingest.staging import Stage, Staged, staging
from inference.operations.lookups import (
    check_label,
    find_version,
)
from inference.operations.names import aliases_needing
from inference.operations.pipelines.steps import check_reach
from inference.operations.repository.choosing import (
    chosen_labels,
    kept_option,
    settings_of,
    to_restore,
)
from inference.operations.repository.stopping import is_held
from inference.operations.sessions.creating import stage_session
from inference.operations.sessions.ending import remove_session
from inference.operations.sessions.serving import Serving, attempting, saving
from models_app.defaults import default_names, latest
from models_app.models import PRODUCTION, Model, Origin, Version

type Contents = dict[str, Staged | None]  # by label; None for a version that is stored already


@dataclass(frozen=True, eq=False)
class Plan:
    """What is to become of one model. With no servings, it has left the folder."""

    name: str
    servings: Sequence[Serving]
    supersedes: Collection[Origin]  # Its other versions of these origins are to stop.

    @property
    def is_ensemble(self) -> bool:
        return any(each.staged and each.staged.content.pipeline for each in self.servings)

    def superseded(self) -> list[Version]:
        served = Version.objects.filter(
            model__name=self.name, origin__in=self.supersedes, session__isnull=False
        )
        return list(served.exclude(label__in=[each.label for each in self.servings]))

    def stoppable(self) -> list[Version]:
        return [each for each in self.superseded() if not is_held(each, bool(self.servings))]

    def outgoing(self) -> Iterator[tuple[str, str]]:
        """Yields the model and label of each version that is to stop, or to get other content."""
        for version in self.superseded():
            if not aliases_needing(version):
                yield self.name, version.label
        for each in self.servings:
            known = find_version(self.name, each.label)
            if known and each.staged and known.digest != each.staged.content.digest:
                yield self.name, each.label

    def swaps(self) -> Iterator[Swap]:
        """Yields what each name of a stored model is to stand for."""
        models = Model.objects.filter(name=self.name)
        if not (self.servings and (model := models.first())):
            return
        follows_latest = default_names(models).get(self.name) != PRODUCTION
        last = latest(each.label for each in self.servings)
        for each in self.servings:
            known = find_version(self.name, each.label)
            names = set(names_of(known) if known else ())
            if follows_latest:
                names = names | {None} if each.label == last else names - {None}
            if each.staged:
                content = each.staged.content
                yield Swap(names, Candidate(model, each.label, content, each.preset, each.own, {}))


def carry_out(actor: Caller, plans: Sequence[Plan]) -> None:
    """Changes all of these models or none. Each ensemble must come after its steps."""
    servings, is_joint = [each for plan in plans for each in plan.servings], len(plans) > 1
    # An ensemble can be checked against its new steps only once they are saved.
    late = [plan for plan in plans if is_joint and plan.is_ensemble]
    early = [plan for plan in plans if plan not in late]

    def check(plan: Plan) -> None:
        for each in plan.servings:
            with blaming(f"{plan.name}/{each.label}" if is_joint else f"version {each.label}"):
                each.check()

    def stop(plan: Plan) -> None:
        for version in plan.stoppable():
            remove_session(actor, version.session)

    with attempting(servings), replacing({each for plan in plans for each in plan.outgoing()}):
        with swapping_together([swap for plan in early if is_joint for swap in plan.swaps()]):
            for plan in early:
                check(plan)
        if all(each.changes_nothing for each in servings) and not any(map(Plan.stoppable, plans)):
            ensure_in_effect()
            return
        with saving(servings):
            for plan in plans:
                if plan in late:
                    check(plan)
                for each in plan.servings:
                    each.save()
                stop(plan)
            for plan in reversed(plans):  # An old ensemble may have held its steps until now.
                stop(plan)


def plan_load(
    stack: ExitStack,
    actor: Caller,
    name: str,
    config: Any,
    override: str | None = None,
    files: Mapping[str, bytes] | None = None,
) -> Plan:
    """The files that it gathers last until `stack` is closed."""
    if files:
        text = model_folder.config_text(name) if override is None else override
        contents = _sent(stack, text, files)
    else:
        contents = _from_folder(stack, actor, name, config, override)
        restored = to_restore(name, bool(contents))
        contents |= dict.fromkeys(label for label in restored if label not in contents)
    servings = []
    for label, staged in contents.items():
        if staged and staged.content.pipeline:
            check_reach(actor, staged.content.pipeline)
        preset, own = settings_of(name, label, config)
        servings.append(Serving(actor, name, label, preset, own, staged, exist_ok=True))
    return Plan(name, servings, (Origin.FOLDER, Origin.POSTED) if any(contents.values()) else ())


def plan_without_config(stack: ExitStack, name: str, labels: list[str], is_polled: bool) -> Plan:
    """Each version is served as the sessions API would serve it."""
    servings = []
    with _lying_still(name):
        for label in labels:
            with blaming(f"version {label}"):
                option = kept_option(name, label)
                servings.append(stage_session(stack, OPERATOR, name, label, option, exist_ok=True))
    return Plan(name, servings, (Origin.FOLDER,) if is_polled else ())


@contextmanager
def _lying_still(name: str) -> Iterator[None]:
    before = model_folder.fingerprint(name)
    yield
    if model_folder.fingerprint(name) != before:
        raise Conflict("its files changed while they were being read; try again")


def _sent(stack: ExitStack, config: str, files: Mapping[str, bytes]) -> Contents:
    labels = sorted({check_label(path.partition("/")[0]) for path in files if "/" in path})
    if not labels:
        raise BadRequest("name each file as `file:VERSION/NAME`, such as `file:1/model.onnx`")
    contents: Contents = {}
    for label in labels:
        stage: Stage = stack.enter_context(staging())
        for path, content in files.items():
            if path.startswith(f"{label}/") or "/" not in path:
                stage.add(path.removeprefix(f"{label}/"), io.BytesIO(content))
        if config and triton_config.FILE not in stage:
            stage.add(triton_config.FILE, io.BytesIO(config.encode()))
        contents[label] = Staged(stage.finish(), Origin.POSTED)
    return contents


def _from_folder(
    stack: ExitStack, actor: Caller, name: str, config: Any, override: str | None
) -> Contents:
    contents: Contents = {}
    with _lying_still(name):
        for label in chosen_labels(name, config):
            stage = stack.enter_context(staging())
            with blaming(f"version {label}"):
                model_folder.gather(actor, stage, name, label, override)
                contents[label] = Staged(stage.finish(), Origin.FOLDER)
    return contents
