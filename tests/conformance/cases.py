"""ONNX's node test cases, and whether the bare runtime passes them. Uses none of our engine."""

import ctypes
import warnings
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    inputs: dict
    outputs: dict
    rtol: float
    atol: float

    def element_codes(self):
        values = (*self.inputs.values(), *self.outputs.values())
        return {code_of(value) for value in values if isinstance(value, np.ndarray)}


def code_of(array):
    return helper.np_dtype_to_tensor_dtype(array.dtype)


def is_narrow(value):
    return isinstance(value, np.ndarray) and value.dtype.type.__module__ == "ml_dtypes"


def _value(value):
    if isinstance(value, list):
        return [_value(each) for each in value]
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    array = None if value is None else np.asarray(value)
    return array.astype(object) if array is not None and array.dtype.kind == "U" else array


def all_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They compute their expected values with overflows.
        collected = collect_testcases(None)
    for case in collected:
        graph, sides = case.model.graph, case.data_sets[0]
        inputs, outputs = (
            {port.name: _value(value) for port, value in zip(ports, values, strict=False)}
            for ports, values in zip((graph.input, graph.output), sides, strict=True)
        )
        yield Case(case.name, case.model, inputs, outputs, case.rtol, case.atol)


def _to_runtime(array):
    value = ort.OrtValue.ortvalue_from_shape_and_type(array.shape, code_of(array))
    raw = numpy_helper.from_array(array).raw_data
    ctypes.memmove(value.data_ptr(), raw, len(raw))
    return value


def _from_runtime(value):
    raw = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    proto = onnx.TensorProto(data_type=value.element_type(), dims=value.shape(), raw_data=raw)
    return numpy_helper.to_array(proto)


def bare_runtime_passes(case):
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    try:
        session = ort.InferenceSession(
            case.model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        # Several times, as an operator that draws random numbers may pass by chance.
        for _ in range(3):
            if any(map(is_narrow, (*case.inputs.values(), *case.outputs.values()))):
                feed = {name: _to_runtime(array) for name, array in case.inputs.items()}
                outputs = map(_from_runtime, session.run_with_ort_values(list(case.outputs), feed))
            else:
                outputs = session.run(list(case.outputs), case.inputs)
            check(case, dict(zip(case.outputs, outputs, strict=True)))
    except Exception:
        return False
    return True


def check(case, outputs):
    for name, expected in case.outputs.items():
        _check_value(case, outputs.get(name), expected)


def _check_value(case, got, expected):
    if expected is None:
        assert got is None
    elif isinstance(expected, list):
        assert len(got) == len(expected)
        for pair in zip(got, expected, strict=True):
            _check_value(case, *pair)
    else:
        is_float = "float" in expected.dtype.name
        if isinstance(got, np.ndarray):
            assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        else:  # Nested JSON shows no axis inside an empty one.
            got = np.array(got, np.float64 if is_float else None).astype(expected.dtype)
            assert got.shape == np.shape(expected.tolist())
            got = got.reshape(expected.shape)
        if is_float:
            rtol = (
                2**-6 if expected.dtype.name == "bfloat16" else case.rtol
            )  # as ONNX's runner has it
            np.testing.assert_allclose(got.astype(float), expected.astype(float), rtol, case.atol)
        else:
            assert got.tolist() == expected.tolist()
