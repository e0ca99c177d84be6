"""Which calls are traced, and what OpenTelemetry's variables mean."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.sdk.trace import sampling
from opentelemetry.trace import get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from inference.monitoring.tracing.sampler import Sampler, ids_in
from inference.monitoring.tracing.tracer import start_tracer
from inference.monitoring.tracing.variables import is_wanted, sampler_from
from tests.support.tracing import traceparent

ENDPOINT = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1"}


@st.composite
def headers(draw):
    """Gives valid ones, and ones that are wrong in one place."""
    version = draw(st.sampled_from(["00", "00", "01", "ff"]))
    trace, span = draw(st.integers(0, 2**128 - 1)), draw(st.integers(0, 2**64 - 1))
    text = f"{version}-{trace:032x}-{span:016x}-{draw(st.integers(0, 255)):02x}"
    at = draw(st.integers(0, len(text)))
    change = draw(st.sampled_from(["A", "-", "-x", ",", "²", "0", ""]))
    return draw(st.sampled_from([text, text + change, text[:at] + change + text[at + 1 :]]))


@given(headers(), st.sampled_from([0, 0.01, 0.5, 1]), st.booleans())
def test_the_sampler_agrees_with_the_sdk(header, ratio, follows_parent):
    context = TraceContextTextMapPropagator().extract({"traceparent": header})
    parent = get_current_span(context).get_span_context()
    assert ids_in(header) == ((parent.trace_id, parent.span_id) if parent.is_valid else None)
    if parent.is_valid or ratio in (0, 1):
        kind = sampling.ParentBasedTraceIdRatio if follows_parent else sampling.TraceIdRatioBased
        theirs = kind(ratio).should_sample(context, parent.trace_id or 1, "")
        assert Sampler(ratio, follows_parent).takes(header) == theirs.decision.is_sampled()


def test_calls_with_no_parent_are_sampled_at_the_ratio():
    sampler = Sampler(0.1, follows_parent=True)
    assert 1500 < sum(sampler.takes(None) for _ in range(20_000)) < 2500  # twelve deviations


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("", [True, True, False]),
        ("always_on", [True, True, True]),
        ("ALWAYS_OFF", [False, False, False]),
        ("traceidratio", [False, False, False]),
        ("parentbased_always_off", [False, True, False]),
        ("parentbased_traceidratio", [False, True, False]),
    ],
)
def test_each_standard_sampler_is_known(name, expected):
    sampler = sampler_from({"OTEL_TRACES_SAMPLER": name, "OTEL_TRACES_SAMPLER_ARG": "0"})
    parents = None, traceparent(), traceparent(flags="00")
    assert list(map(sampler.takes, parents)) == expected


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, False),
        ({"OTEL_TRACES_EXPORTER": "otlp", "OTEL_EXPORTER_OTLP_ENDPOINT": " "}, False),
        (ENDPOINT, True),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1:1/spans"}, True),
        (ENDPOINT | {"OTEL_SDK_DISABLED": "TRUE"}, False),
        (ENDPOINT | {"OTEL_TRACES_EXPORTER": "none"}, False),
    ],
)
def test_only_an_address_turns_it_on(variables, expected):
    assert is_wanted(variables) == expected


@pytest.fixture
def started(monkeypatch, caplog):
    def start(**variables):
        for name, value in (ENDPOINT | variables).items():
            monkeypatch.setenv(name, value)
        return start_tracer(), caplog.text

    return start


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "me:hunter2@127.0.0.1:1", "ENDPOINT: expected an address"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "expected http/protobuf, got 'grpc'"),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json", "TRACES_PROTOCOL: expected"),
        ("OTEL_TRACES_EXPORTER", "zipkin", "expected otlp or none, got 'zipkin'"),
        ("OTEL_TRACES_SAMPLER", "xray", "parentbased_traceidratio; got 'xray'"),
        ("OTEL_TRACES_SAMPLER_ARG", "1%", "a number from 0 to 1, got '1%'"),
        ("OTEL_TRACES_SAMPLER_ARG", "nan", "a number from 0 to 1"),
    ],
)
def test_a_setting_that_cannot_be_followed_leaves_it_off_and_is_logged(started, name, value, words):
    tracer, log = started(**{"OTEL_TRACES_SAMPLER": "traceidratio", name: value})
    assert tracer is None
    assert "Tracing is off" in log
    assert words in log
    assert "hunter2" not in log


def test_a_malformed_header_for_the_collector_is_reported_but_not_quoted(started):
    tracer, log = started(OTEL_EXPORTER_OTLP_HEADERS="Authorization: Bearer hunter2")
    tracer.close()
    assert "leaves out a header for the collector" in log
    assert "hunter2" not in log


def test_another_propagator_is_reported_and_the_header_is_then_not_read(started):
    tracer, log = started(OTEL_PROPAGATORS="b3", OTEL_TRACES_SAMPLER="parentbased_always_off")
    assert "Tracing ignores b3 in OTEL_PROPAGATORS" in log
    assert not tracer.takes(traceparent())
    assert tracer.begin("http", "id", traceparent(), None).traceparent is None
    tracer.close()
