"""OpenTelemetry's variables that say whether to trace, and what. Its SDK reads the others."""

import os
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from inference.monitoring.tracing.sampler import Sampler

PROTOCOL = "http/protobuf"
RATIOS = {"always_on": 1.0, "always_off": 0.0, "traceidratio": None}
FOLLOWING = "parentbased_"


def is_wanted(variables: Mapping[str, str]) -> bool:
    """The SDK has a default address, but nothing is sent unless the operator says where."""
    return (
        bool(_of_exporter(variables, "ENDPOINT")[1])
        and _word(variables, "OTEL_SDK_DISABLED") != "true"
        and _word(variables, "OTEL_TRACES_EXPORTER") != "none"
    )


def check_export(variables: Mapping[str, str]) -> None:
    """Raises ValueError if the spans are to be sent in a way that ortsite lacks."""
    name, endpoint = _of_exporter(variables, "ENDPOINT")
    address = urlsplit(endpoint)
    if address.scheme not in ("http", "https") or not address.hostname:
        # The address is not quoted, as it may hold a password.
        raise ValueError(f"{name}: expected an address such as http://collector:4318")
    name, protocol = _of_exporter(variables, "PROTOCOL")
    if protocol.lower() not in ("", PROTOCOL):
        raise ValueError(f"{name}: expected {PROTOCOL}, got {protocol!r}")
    if "otlp" not in (exporters := _words(variables, "OTEL_TRACES_EXPORTER", "otlp")):
        raise ValueError(f"OTEL_TRACES_EXPORTER: expected otlp or none, got {exporters[0]!r}")


def ignored(variables: Mapping[str, str]) -> list[str]:
    known = {"OTEL_TRACES_EXPORTER": "otlp", "OTEL_PROPAGATORS": "tracecontext"}
    return [
        f"{word} in {name}"
        for name, supported in known.items()
        for word in _words(variables, name, supported)
        if word not in (supported, "none")
    ]


def reads_parents(variables: Mapping[str, str]) -> bool:
    return "tracecontext" in _words(variables, "OTEL_PROPAGATORS", "tracecontext")


def sampler_from(variables: Mapping[str, str]) -> Sampler:
    """Raises ValueError where the SDK would fall back on tracing every call, which is costly."""
    name = _word(variables, "OTEL_TRACES_SAMPLER") or "parentbased_always_on"
    if (kind := name.removeprefix(FOLLOWING)) not in RATIOS:
        names = ", ".join(start + each for start in ("", FOLLOWING) for each in RATIOS)
        raise ValueError(f"OTEL_TRACES_SAMPLER: expected one of {names}; got {name!r}")
    if (ratio := RATIOS[kind]) is None:
        ratio = _ratio(_word(variables, "OTEL_TRACES_SAMPLER_ARG") or "1")
    return Sampler(ratio, follows_parent=name.startswith(FOLLOWING))


def _ratio(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (ratio := float(text)) <= 1:
            return ratio
    raise ValueError(f"OTEL_TRACES_SAMPLER_ARG: expected a number from 0 to 1, got {text!r}")


def _of_exporter(variables: Mapping[str, str], setting: str) -> tuple[str, str]:
    """Returns the name and value of the variable that counts. The one for traces comes first."""
    name = f"OTEL_EXPORTER_OTLP_TRACES_{setting}"
    if not variables.get(name):
        name = f"OTEL_EXPORTER_OTLP_{setting}"
    return name, variables.get(name, "").strip()


def _word(variables: Mapping[str, str], name: str) -> str:
    return variables.get(name, "").strip().lower()


def _words(variables: Mapping[str, str], name: str, default: str) -> list[str]:
    return _word(variables, name).replace(",", " ").split() or [default]


IS_WANTED = is_wanted(os.environ)
