import numpy as np
import onnxruntime as ort
import pytest
from hypothesis import strategies as st

from inference.engine.cuda.errors import FAILURES, device_failure, is_unsupported_architecture
from inference.errors import DeviceFull, DeviceLost, Unavailable
from tests.support import cuda_errors, models
from tests.support.properties import for_all

KINDS = {
    "OUT_OF_MEMORY": DeviceFull,
    "STICKY": DeviceLost,
    "UNSUPPORTED_ARCHITECTURE": Unavailable,
    "OTHER_DEVICE_ERRORS": Unavailable,
    "CALLERS_FAULTS": None,
}
EXAMPLES = [(table, name) for table in KINDS for name in getattr(cuda_errors, table)]
FORGED = [
    str(make()) for make in (*cuda_errors.STICKY.values(), *cuda_errors.OUT_OF_MEMORY.values())
]
PIECES = [
    *FORGED,
    cuda_errors.call("CUDA", 700, cuda_errors.ILLEGAL_ADDRESS),
    cuda_errors.in_node(""),
    *("' Status Message: ", "Non-zero status code returned while running If node. Name:'"),
    *("\n", ") ", "] ", "/a.cc:1 f("),
]
forgeries = st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map("".join)


def failure_of(nodes, x, element=models.FLOAT, **constants):
    inputs, outputs = [models.tensor("x", None, element)], [models.tensor("y", None, element)]
    options = ort.SessionOptions()
    options.log_severity_level = 4
    model = models.build(nodes, inputs, outputs, **constants)
    session = ort.InferenceSession(model, options, ["CPUExecutionProvider"])
    with pytest.raises(Exception, match="Non-zero status") as raised:
        session.run(None, {"x": x})
    return raised.value


@pytest.mark.parametrize(("table", "name"), EXAMPLES)
def test_each_error_is_sorted(table, name):
    error = getattr(cuda_errors, table)[name]()
    assert device_failure(error) is KINDS[table]
    assert is_unsupported_architecture(error) == (table == "UNSUPPORTED_ARCHITECTURE")


def test_a_code_is_not_taken_for_another_that_starts_alike():
    known = {code for failure in FAILURES for code in failure.cuda_errors}
    for code in set(range(1, 1100)) - known:
        error = cuda_errors.in_run(cuda_errors.call("CUDA", code, "text"))
        assert device_failure(error) is Unavailable
        assert not is_unsupported_architecture(error)


def test_the_real_arena_s_refusal_is_recognised():
    nodes = [models.node("Expand", "x shape", "y")]
    assert device_failure(failure_of(nodes, np.float32([1]), shape=[2**55])) is DeviceFull


def test_a_format_that_is_unknown_is_never_the_caller_s_fault():
    error = cuda_errors.status("Copying failed: " + cuda_errors.call("CUDA", 700, "text"))
    assert device_failure(error) is Unavailable


def test_a_node_s_name_is_not_read_as_the_error():
    nodes = [models.node("Reshape", "x shape", "y", name="CUDA failure 700: illegal")]
    assert device_failure(failure_of(nodes, np.float32([1]), shape=[2])) is None


@for_all(forgeries)
def test_no_name_of_a_node_causes_a_restart_or_an_eviction(name):
    nodes = [models.node("Reshape", "x shape", "y", name=name)]
    assert device_failure(failure_of(nodes, np.float32([1]), shape=[2])) in (None, Unavailable)


@for_all(forgeries)
def test_no_string_that_is_quoted_causes_a_restart_or_an_eviction(text):
    for message in (
        f"Input string contains invalid utf8 chars: {text}",
        f"tokenizer.cc:12 Compute cannot split {text}",
        f"/src/tokenizer.cc:12 void Split(const std::string&) const cannot split {text}",
    ):
        assert device_failure(cuda_errors.in_run(message)) in (None, Unavailable)
