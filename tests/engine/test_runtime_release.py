"""Fails, naming the newcomer, when the installed runtime has something that our tables lack."""

import re
from pathlib import Path

import onnx
import onnxruntime as ort
import pytest

from inference.engine.onnx.runtime import CPU_PROVIDER, ENUMS
from inference.schema.element_types import ELEMENT_TYPES, UNSUPPORTED
from inference.schema.options import SESSION_OPTIONS
from tests.support import needs
from tests.support.models import identity

# SessionOptions' methods, and why each is or is not an option.
METHODS = {
    "as config_entries": {"add_session_config_entry", "get_session_config_entry"},
    "as free_dimension_overrides": {"add_free_dimension_override_by_name"},
    "as extensions": {"register_custom_ops_library"},
    "models name their axes, and rarely denote them": {"add_free_dimension_override_by_denotation"},
    "they take objects in memory": {
        *("add_initializer", "add_external_initializers"),
        "add_external_initializers_from_files_in_memory",
        *("set_ep_context_data_read_func", "clear_ep_context_data_read_func"),
    },
    "we choose the provider": {
        *("add_provider", "add_provider_for_devices", "has_providers"),
        *("set_provider_selection_policy", "set_provider_selection_policy_delegate"),
    },
    "a load is ended by killing its process": {"set_load_cancellation_flag"},
    "the global thread pool spins, and ignores the thread counts": {"use_per_session_threads"},
}


def loads(code):
    try:
        ort.InferenceSession(identity(code), providers=[CPU_PROVIDER])
    except Exception:
        return False
    return True


def test_every_element_type_is_served_or_recorded_as_unsupported():
    known = {onnx.TensorProto.UNDEFINED, *(each.onnx_code for each in ELEMENT_TYPES), *UNSUPPORTED}
    assert [name for name, code in onnx.TensorProto.DataType.items() if code not in known] == []


def test_the_runtime_s_operators_take_no_element_type_that_we_lack():
    schemas = ort.capi.onnxruntime_pybind11_state.get_all_operator_schema()
    constraints = (each for schema in schemas for each in schema.type_constraints)
    spelled = {each for constraint in constraints for each in constraint.allowed_type_strs}
    names = {name for each in spelled for name in re.findall(r"tensor\((\w+)\)", each)}
    assert "float" in names
    assert names - {each.runtime_name for each in ELEMENT_TYPES} - {*UNSUPPORTED.values()} == set()


def test_what_we_record_as_unsupported_still_does_not_load():
    assert [name for code, name in UNSUPPORTED.items() if loads(code)] == []


def test_every_type_in_our_table_loads():
    assert [each.name for each in ELEMENT_TYPES if not loads(each.onnx_code)] == needs.LACKING_TYPES


@pytest.mark.parametrize("option", ENUMS)
def test_every_member_of_the_runtime_s_enums_has_a_name(option):
    enum, ours = ENUMS[option]
    assert set(enum.__members__) == set(ours.values())


def test_every_session_option_is_offered_or_explained():
    theirs = {name for name in dir(ort.SessionOptions) if not name.startswith("_")}
    assert theirs - set(SESSION_OPTIONS.fields) - set().union(*METHODS.values()) == set()


def test_the_runtime_still_reads_the_variable_that_turns_telemetry_off():
    libraries = Path(ort.__file__).parent.glob("capi/onnxruntime_pybind11_state*")
    (library,) = (path.read_bytes() for path in libraries)
    assert (b"ORT_DISABLE_TELEMETRY" in library) == (needs.RUNTIME >= (1, 29))
    if needs.RUNTIME < (1, 29):  # It had none on Linux until then.
        assert b"events.data.microsoft" not in library
