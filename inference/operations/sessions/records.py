"""Writes the records of a version and its session. Each function is for use within a change."""

from inference.catalogue.callers import Caller
from inference.engine.report import LoadReport
from inference.operations import names
from inference.operations.changes import record
from inference.operations.ingest.staging import Staged
from inference.operations.load_check import (
    SessionFindings,
)
from inference.operations.sessions.choices import session_settings
from inference.schema.options import OwnOptions
from models_app.models import (
    Model,
    Origin,
    Preset,
    Session,
    Version,
)


def save_version(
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


def save_session(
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
