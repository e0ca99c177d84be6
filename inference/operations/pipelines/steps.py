"""Checks a pipeline's definition against what is served, as the database has that."""

from collections.abc import Iterable

from inference.catalogue import snapshot
from inference.catalogue.callers import Caller
from inference.catalogue.catalogue import Catalogue
from inference.catalogue.served_version import MERGED_BY_STEP, plan_of
from inference.engine.report import Facts, LoadReport
from inference.errors import blaming
from inference.schema.pipelines.definition import Definition, step_title
from models_app.models import Scope, Version


def models_of(definition: Definition) -> set[str]:
    return {step["model"] for step in definition["steps"]}


def catalogue_of(names: Iterable[str]) -> Catalogue:
    """Returns these models with all that their pipelines call, routed as a worker would."""
    pipelines = Version.objects.filter(pipeline__isnull=False, session__isnull=False)
    known, new = set[str](), set(names)
    while new:
        known |= new
        definitions = pipelines.filter(model__name__in=new).values_list("pipeline", flat=True)
        new = {name for each in definitions if each for name in models_of(each)} - known
    return Catalogue(snapshot.of_models(known))


def check_reach(actor: Caller, definition: Definition) -> None:
    """Whoever may call a pipeline runs its steps, so its author must be free to call each one."""
    for index, step in enumerate(definition["steps"]):
        with blaming(step_title(definition, index)):
            actor.require(Scope.INFER, step["model"])


def check_steps(definition: Definition) -> LoadReport:
    """Is a pipeline's load check. Its steps have each had their own."""
    plan = plan_of(definition, catalogue_of(models_of(definition)).find_steps(definition))
    return LoadReport(
        plan.signature.to_json(),
        Facts(producer="", opsets={}, operators={}, metadata={}),
        private_memory=0,
        unproved_because=MERGED_BY_STEP,
        unmerged_because=MERGED_BY_STEP,
    )
