"""What a version's page shows."""

import json
from datetime import UTC, datetime

from django.conf import settings
from django.http import HttpRequest
from google.protobuf import text_format

from inference.admin.charts import charts_context
from inference.admin.dashboard import alias_labels, error_row, state_of
from inference.admin.pipelines.steps import steps_context
from inference.admin.versions.notes import shown_notes
from inference.admin.versions.task_settings import found_tasks, in_effect, other_tasks
from inference.api import samples
from inference.catalogue.served_version import ServedVersion
from inference.codecs.columns import Table
from inference.codecs.exchange import Target
from inference.codecs.tables import RECORDS_KEY
from inference.lifecycle.startup import current_worker
from inference.monitoring.cluster_status import ClusterStatus
from inference.operations.pipelines.guard import pipelines_needing
from inference.operations.sessions.ignored import hints_for, ignored_by, ignored_in_config
from inference.schema.categories import Categories
from inference.schema.signature import Port, Signature
from inference.schema.triton.messages import config_of
from inference.serving.quarantine import read_incidents
from inference.tasks.row_inputs import row_inputs, takes_rows
from inference.tasks.table import supported
from inference.tasks.task import task_address
from models_app.models import PRODUCTION, Version

MOST_ERRORS = 10
MOST_VALUES_SHOWN = 20_000
MOST_VALUES_MADE_UP = 1_300_000  # an image of 640 by 640


def version_context(request: HttpRequest, version: Version) -> dict[str, object]:
    catalogue = current_worker().follower.current()
    served = catalogue.find(version.model.name, version.label)
    signature = served.signature if served else Signature.from_json(version.signature)
    context: dict[str, object] = {
        "version": version,
        "session": version.serving,
        "production": version.model.aliases.filter(name=PRODUCTION).first(),
        "sides": {"Input": signature.inputs.values(), "Output": signature.outputs.values()},
        # As pairs, since a template would take a key named "items" in place of the method.
        "opsets": version.opsets.items(),
        "metadata": version.metadata.items(),
        "operators": sorted(version.operators.items(), key=lambda pair: -pair[1]),
        "task_settings": [
            (task.noun, task.why_unsupported(version.adapters), in_effect(version, task).items())
            for task in found_tasks(version)
        ],
        "ignored": ignored_by(version),
        "hints": hints_for(version),
        "triton_config": _triton_config(version),
        "ignored_in_config": ignored_in_config(version).items(),
        "notes": shown_notes(version),
        # A version that has a task is hardly another kind of model too.
        "other_tasks": [] if supported(version.adapters) else other_tasks(version),
        "pipelines": pipelines_needing(version),
        **charts_context(request, version),
    }
    if version.pipeline:
        context |= steps_context(version.pipeline, served)
    if served:
        status = ClusterStatus().workers
        errors = [each for each in status.errors if each.session == served.counter_id]
        context |= {
            "aliases": alias_labels(served, catalogue),
            "device": served.placement(),
            "batching": served.batch_policy(),
            "isolation": _isolation(served),
            "state": state_of(served, status),
            "options": json.dumps(served.options.to_json(), indent=2, ensure_ascii=False),
            "recent_errors": [error_row(each) for each in errors[:MOST_ERRORS]],
            "sample": samples.sample_body(served.target, MOST_VALUES_SHOWN),
            "recipe": _recipe(served.target),
            "tasks": served.tasks,
            "columns": _row_fields(served),
            "file_columns": row_inputs(served.target) if takes_rows(served.target) else None,
            "needs_key": settings.ANONYMOUS == "none",
            "calls": _calls(request, served),
        }
    return context


def _recipe(target: Target) -> str:
    """The page's script makes a large sample from this, which would freeze it as text in a box."""
    inputs = samples.sample_inputs(target)
    recipe = [(each.port.name, each.value, each.axes) for each in inputs]
    count = sum(each.size for each in inputs)
    return json.dumps(recipe) if MOST_VALUES_SHOWN < count <= MOST_VALUES_MADE_UP else ""


def _triton_config(version: Version) -> str:
    config = config_of(version.triton_config.get("config"))
    return text_format.MessageToString(config, as_utf8=True, use_short_repeated_primitives=True)


def _isolation(served: ServedVersion) -> str:
    """Returns why the version has a process of its own, or ""."""
    last = read_incidents().get(served.record.digest)
    if not last:
        return "It has a process of its own, as its preset says." if served.is_isolated else ""
    times = "once" if last.count == 1 else f"{last.count} times"
    when = datetime.fromtimestamp(last.at, UTC)
    return (
        f"It has a process of its own on this host, because it {last.reason}. That has happened "
        f"{times}, last at {when:%Y-%m-%d %H:%M} UTC."
    )


def _table(served: ServedVersion) -> Table | None:
    """A lone vector of numbers takes rows too, but is hardly a table."""
    table = served.target.table
    kinds = [port.element.kind for port in served.signature.inputs.values()]
    return table if table and (table.is_renamed or len(kinds) > 1 or kinds == ["string"]) else None


def _row_fields(served: ServedVersion) -> list[tuple[Port, Categories | None]]:
    table, known = _table(served), served.target.column_categories
    return [(port, known.get(name)) for name, port in table.columns.items()] if table else []


def _calls(request: HttpRequest, served: ServedVersion) -> list[tuple[str, str]]:
    url = request.build_absolute_uri(f"/api/sessions/{served.model}/{served.label}")
    needs_key, target = settings.ANONYMOUS == "none", served.target
    key, base = "$KEY" if needs_key else None, request.build_absolute_uri("/").rstrip("/")
    rows: dict[str, str] = {}
    if _table(served):
        invocations = f"{base}{task_address(served.model, served.label)}/invocations"
        rows["curl, with rows"] = samples.curl_rows(url, target, key)
        rows["curl, as for MLflow"] = samples.curl_rows(invocations, target, key, RECORDS_KEY)
    calls: dict[str, str | None] = {
        **samples.task_calls(base, served, key),
        **rows,
        "curl": samples.curl_command(url, target, key),
        "Python": samples.python_snippet(url, target, needs_key),
        "tritonclient": samples.triton_snippet(
            request.get_host(), request.is_secure(), target, needs_key
        ),
    }
    return [(name, text) for name, text in calls.items() if text]
