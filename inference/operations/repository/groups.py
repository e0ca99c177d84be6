"""Finds the models of the folder that must change together.

An ensemble's parts could each hold another back, and any one alone could give wrong answers.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

from inference.catalogue import folder_notes
from inference.errors import blaming
from inference.operations.ingest import ensembles, model_folder
from inference.operations.pipelines.steps import models_of
from inference.wording import quote
from models_app.models import Version


def in_groups(configs: Mapping[str, Any]) -> list[list[str]]:
    """Takes the configs of the models that are due. Returns their names, in the order to load.

    The changed steps of a served pipeline are a group. If it has changed too, it is in that group
    with all its old and new steps that are due.
    """
    steps: dict[str, set[str]] = defaultdict(set)
    served = Version.objects.filter(pipeline__isnull=False, session__isnull=False)
    for name, definition in served.values_list("model__name", "pipeline"):
        steps[name] |= models_of(definition) if definition else set()
    pipelines, has_changed = sorted(steps), cache(_has_changed)
    gone = {name for name in folder_notes.names().intersection(steps) if not model_folder.has(name)}
    for name, config in configs.items():
        steps[name].update(model for model, _ in ensembles.step_models(config))

    groups: list[set[str]] = []
    for name in pipelines:
        reached = _reached_from(name, steps)
        group = reached & configs.keys()
        if name in configs and has_changed(name):
            group |= reached & gone
        else:
            group = set(filter(has_changed, group))
        group = group.union(*(each for each in groups if each & group))
        groups = [*(each for each in groups if not each & group), group]
    order = ensembles.in_load_order(configs)
    joint = [
        [*sorted(group & gone), *filter(group.__contains__, order)]
        for group in groups
        if len(group) > 1
    ]
    grouped = {name for group in joint for name in group}
    return [*joint, *([name] for name in order if name not in grouped)]


def changed_steps(name: str, config: Any) -> dict[str, Any]:
    """Returns the configs of an ensemble's steps that have changed, in load order."""
    configs, pending = {name: config}, [config]
    while pending:
        for step, _ in ensembles.step_models(pending.pop()):
            if step not in configs and model_folder.has(step) and folder_notes.read(step):
                with blaming(f"its step {quote(step)}"):
                    configs[step] = model_folder.config(step)
                pending.append(configs[step])
    del configs[name]
    return {step: configs[step] for step in ensembles.in_load_order(configs) if _has_changed(step)}


def _has_changed(name: str) -> bool:
    note = folder_notes.read(name)
    return not note or bool(note.failure) or note.fingerprint != model_folder.fingerprint(name)


def _reached_from(name: str, steps: Mapping[str, Collection[str]]) -> set[str]:
    reached, new = set[str](), {name}
    while new:
        reached |= new
        new = {step for each in new for step in steps.get(each, ())} - reached
    return reached
