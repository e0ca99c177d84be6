import random

import numpy as np
import pytest

from inference.schema.element_types import ELEMENT_TYPES
from tests.conformance.cases import all_cases, bare_runtime_passes, check
from tests.conformance.running import PASSED, run_case
from tests.support.clients import Api

pytestmark = pytest.mark.long

# The CPU runs no ONNX case that has this type. test_values sends it through a model of our own.
IN_NO_RUNNABLE_CASE = {"float4e2m1"}
FURTHER_CASES = 25


@pytest.fixture(scope="module")
def api(server):
    """A real server, as in `make conformance`: some of ONNX's cases could crash a load check."""
    with Api(server.url, server.key) as client:
        yield client


@pytest.fixture(scope="module")
def runnable():
    cases = sorted(filter(bare_runtime_passes, all_cases()), key=lambda case: case.name)
    random.Random(0).shuffle(cases)
    return cases


def test_a_seeded_sample_with_every_element_type_passes(api, grpc, runnable):
    by_type = {
        element.name: next(
            (case for case in runnable if element.onnx_code in case.element_codes()), None
        )
        for element in ELEMENT_TYPES
    }
    assert {name for name, case in by_type.items() if not case} == IN_NO_RUNNABLE_CASE
    sample = {
        case.name: case for case in (*filter(None, by_type.values()), *runnable[:FURTHER_CASES])
    }
    for case in sample.values():
        outcomes = run_case(api, grpc, case)
        assert outcomes["rest"] == PASSED
        assert not any(outcome.startswith("FAILED") for outcome in outcomes.values()), outcomes


def test_a_wrong_answer_would_fail(runnable):
    case = next(case for case in runnable if case.name == "test_add")
    check(case, {"sum": case.outputs["sum"].tolist()})
    for wrong in (case.outputs["sum"] * 1.01, case.outputs["sum"].ravel(), np.zeros(0)):
        with pytest.raises(AssertionError):
            check(case, {"sum": wrong.tolist()})
