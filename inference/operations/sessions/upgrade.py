"""Works out again what an earlier release has stored about a version, under today's rules."""

import logging

from inference.catalogue.callers import OPERATOR
from inference.errors import ServerError
from inference.operations.changes import changing
from inference.operations.checks.evaluating import Candidate
from inference.operations.load_check import SessionFindings
from inference.operations.sessions.checking import RULES_EDITION, find_tasks, save_derived
from models_app.models import Session, Version

logger = logging.getLogger(__name__)


def recheck_versions() -> None:
    """Only served versions are checked here. Any other is checked when it is served again."""
    outdated = Version.objects.filter(rules_edition__lt=RULES_EDITION, session__isnull=False)
    versions = list(outdated.select_related("model", "session__preset"))
    for number, version in enumerate(versions, 1):
        logger.info("Checking %s under the new rules (%d of %d)", version, number, len(versions))
        try:
            _recheck(version)
        except ServerError as error:
            logger.warning("%s will be checked at the next start: %s", version, error)


def _recheck(version: Version) -> None:
    candidate = Candidate.of(version)
    report, preset, own = candidate.report, candidate.preset, candidate.own
    tasks = find_tasks(version, candidate.content, {}, report)
    reason = SessionFindings.of(
        report, preset.options if preset else None, own, version.triton_config
    ).unmerged_because
    # An earlier release did not read the columns' categories.
    signature = version.session.signature
    if categories := report.stored_signature.get("categories"):
        signature = {**signature, "categories": categories}
    with changing():
        save_derived(OPERATOR, version, report, tasks)
        Session.objects.filter(version=version, preset=preset).update(
            unmerged_because=reason, signature=signature
        )
