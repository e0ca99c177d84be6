"""Triton's load and unload calls, and their like for a folder that is followed.

Each is safe to repeat.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress

from inference.catalogue import folder_notes
from inference.catalogue.callers import OPERATOR, Caller
from inference.catalogue.folder_notes import Note
from inference.errors import BadRequest, Conflict, LoadFailed, ServerError, Unavailable, blaming
from inference.operations.ingest import ensembles, model_folder, triton_config
from inference.operations.lookups import (
    check_name,
    find_default,
    find_version,
)
from inference.operations.names import aliases_needing
from inference.operations.pipelines.guard import pipelines_needing
from inference.operations.repository.choosing import check_files_remain, check_folder
from inference.operations.repository.cut_short import check_whole
from inference.operations.repository.groups import changed_steps
from inference.operations.repository.plans import Plan, carry_out, plan_load, plan_without_config
from inference.operations.repository.stopping import unload
from inference.schema.triton.fields import (
    Unservable,
    check_supported,
    is_ensemble,
)
from inference.wording import quote, quote_all
from models_app.models import Origin, Scope, Version


def load_model(
    actor: Caller, name: str, config_json: str | None, files: Mapping[str, bytes]
) -> None:
    """Serves the sent `files`, or else the folder's versions and those that unload ended."""
    _load_with_steps(actor, name, config_json, files, within=())


def _load_with_steps(
    actor: Caller,
    name: str,
    config_json: str | None,
    files: Mapping[str, bytes],
    within: Collection[str],
) -> None:
    """`within` has the ensembles that wait for this model, so that a circle of them ends."""
    actor.require(Scope.MANAGE, name)
    check_name(name, "a model's name")
    override = None if config_json is None else triton_config.text_from_json(config_json)
    is_from_folder = override is None and not files
    with _noting(name, is_from_folder) as own_leaving, ExitStack() as stack:
        config = model_folder.config(name) if override is None else triton_config.parse(override)
        check_supported(config)
        for step, label in ensembles.step_models(config):
            if step not in (name, *within) and not _is_served(step, label):
                with blaming(f"its step {quote(step)}"):
                    _load_with_steps(actor, step, None, {}, (name, *within))
        plans, leaving = [], {name: own_leaving}
        for step, its_config in changed_steps(name, config).items():
            with blaming(f"its step {quote(step)}"):
                actor.require(Scope.MANAGE, step)
                leaving[step] = stack.enter_context(_noting(step, True, is_joint=True))
                check_supported(its_config)
                plans.append(plan_load(stack, actor, step, its_config))
        plans.append(plan_load(stack, actor, name, config, override, files))
        _carry_out(actor, plans, leaving)


def _carry_out(actor: Caller, plans: Sequence[Plan], leaving: Mapping[str, list[str]]) -> None:
    """Adds to each model's list the versions that would have stopped, had nothing needed them."""
    carry_out(actor, plans)
    for plan in plans:
        leaving[plan.name].extend(each.label for each in plan.superseded())


def _is_served(name: str, label: str | None) -> bool:
    version = find_version(name, label) if label else find_default(name)
    return bool(version and version.serving)


def follow_models(names: Sequence[str], is_polled: bool) -> None:
    """Serves these as the folder has them, all or none. Each ensemble comes after its steps."""
    is_joint, plans = len(names) > 1, []
    with ExitStack() as stack:
        leaving = {
            name: stack.enter_context(_noting(name, is_from_folder=True, is_joint=is_joint))
            for name in names
        }
        try:
            for name in names:
                with blaming(quote(name)) if is_joint else nullcontext():
                    plans.append(_plan_following(stack, name, names, is_polled))
            _carry_out(OPERATOR, plans, leaving)
        except ServerError as error:
            if is_joint:
                error.adding(f"{quote_all(names)} change together, so all stay as they were")
            is_misfit = isinstance(error, BadRequest) and not isinstance(error, LoadFailed)
            if is_misfit and any(map(_is_ensemble, names)):  # A step may be for another backend.
                raise Unservable(str(error)) from None
            raise


def _plan_following(stack: ExitStack, name: str, joint: Collection[str], is_polled: bool) -> Plan:
    """A model with no config gets every version, on the CPU."""
    if len(joint) > 1 and not model_folder.has(name):
        return Plan(name, [], (Origin.FOLDER,))
    config = model_folder.config(name)
    check_folder(name, config)
    if is_polled:
        check_whole(name)
        check_files_remain(name, config)
    for step, label in ensembles.step_models(config):
        failure = "" if step in joint else folder_notes.failure_of(step)
        if failure and not _is_served(step, label):
            # In a circle, each would otherwise repeat the other's reason, at every attempt.
            why = "it is an ensemble that cannot be served" if _is_ensemble(step) else failure
            raise Unservable(f"its step {quote(step)}: {why}")
    if model_folder.has_config(name):
        return plan_load(stack, OPERATOR, name, config)
    return plan_without_config(stack, name, model_folder.labels(name, config), is_polled)


@contextmanager
def _noting(name: str, is_from_folder: bool, is_joint: bool = False) -> Iterator[list[str]]:
    """Keeps the outcome for the index and for polling. It gives a list for the note's `leaving`."""
    is_noted = is_from_folder and model_folder.has(name)
    fingerprint, before = (
        model_folder.fingerprint(name) if is_noted else "",
        folder_notes.read(name),
    )
    leaving: list[str] = []
    try:
        yield leaving
    except (ServerError, OSError) as cause:
        error = cause if isinstance(cause, ServerError) else Unavailable(describe(cause))
        if is_noted:
            may_pass = is_joint or isinstance(error, Conflict | Unavailable) or _is_ensemble(name)
            still_leaving = before.leaving if before and before.fingerprint else []
            folder_notes.write(name, Note(fingerprint, error.message, may_pass, still_leaving))
        raise error from None
    if is_noted:
        folder_notes.write(name, Note(fingerprint, leaving=leaving))


def _is_ensemble(name: str) -> bool:
    with suppress(ServerError, OSError):
        return is_ensemble(model_folder.config(name))
    return False


def describe(error: Exception) -> str:
    """Callers are not shown the server's paths."""
    if isinstance(error, OSError):
        return f"the files cannot be read: {error.strerror}"
    return error.message if isinstance(error, ServerError) else str(error)


def unload_model(actor: Caller, name: str, with_steps: bool = False) -> None:
    """`with_steps` also unloads those of an ensemble's steps that nothing else needs."""
    actor.require(Scope.MANAGE, name)
    versions = Version.objects.filter(model__name=check_name(name, "a model's name"))
    served = versions.filter(session__isnull=False)
    steps = {step["model"] for each in served if each.pipeline for step in each.pipeline["steps"]}
    unload(actor, list(versions.values_list("pk", flat=True)), remember=True)
    pending = sorted(filter(actor.may_use, filter(model_folder.has, steps))) if with_steps else []
    for _ in range(2):  # A step may be needed only by another, which comes after it.
        for step in pending:
            needed = Version.objects.filter(model__name=step)
            if not any(aliases_needing(each) or pipelines_needing(each) for each in needed):
                unload_model(actor, step, with_steps=True)
