"""A session as the sessions API shows it, over REST and TCP."""

from collections.abc import Iterable

from django.conf import settings

from inference.api.http.lists import long_list
from inference.catalogue.served_version import ServedVersion
from inference.schema.options import CUDA_OPTIONS
from inference.system.counters import Column, Totals

ECHOED = ("preset", "session_options", "extensions", "path")


def describe_sessions(sessions: Iterable[ServedVersion]) -> object:
    totals = Totals(settings.RUN_FOLDER)
    return long_list(_describe(served, totals) for served in sessions)


def describe_session(served: ServedVersion) -> dict[str, object]:
    return _describe(served, Totals(settings.RUN_FOLDER, only=served.counter_id))


def _describe(served: ServedVersion, totals: Totals) -> dict[str, object]:
    counts, inputs = totals[served.counter_id], served.signature.inputs.values()
    own = served.record.option
    return {
        "model": served.model,
        "version": served.label,
        "created_at": int(served.created_at.timestamp()),
        "last_executed_at": int(counts[Column.LAST_SUCCESS]) // 1000,
        "execution_count": int(counts[Column.SUCCESSES]),
        "inputs": {port.name: port.describe() for port in inputs if not port.has_default},
        "outputs": {name: port.describe() for name, port in served.signature.outputs.items()},
        "option": {"cuda": _echo_cuda(served)}
        | {name: value for name, value in own.items() if name in ECHOED},
        "optional_inputs": {port.name: port.describe() for port in inputs if not port.required},
        "preset": served.record.preset,
        "device": served.placement().description,
        "digest": served.record.digest,
    }


def _echo_cuda(served: ServedVersion) -> bool | dict[str, object]:
    """Returns the device and the options that the caller set, as the provider reports them."""
    reported = served.record.provider_options
    if not reported:
        return False
    asked = served.record.option.get("cuda") or {}
    return {
        name: CUDA_OPTIONS.fields[name].clean(reported[name], name)
        for name in ("device_id", *asked)
        if name in reported
    }
