"""onnx's own test case for each operator, with the first axis of its inputs made dynamic."""

from itertools import combinations
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from inference.engine.batching.proof import describe_outputs
from inference.engine.merging import join
from tests.conformance.cases import all_cases
from tests.engine.batching.running import gives_solo_answers, keeps_nan_to_itself, load, reason


def batched_forms(case):
    """The case's model with each choice of inputs as the requests', and the rest as constants."""
    inputs = case.inputs
    if not all(each.type.HasField("tensor_type") for each in case.model.graph.input):
        return
    names = [name for name, array in inputs.items() if array.ndim and array.size]
    choices = {*combinations(names, 1), *combinations(names, 2), *combinations(names, 3)}
    for chosen in sorted(choices):
        if len({len(inputs[name]) for name in chosen}) == 1:
            yield (
                with_dynamic_rows(case.model, inputs, chosen),
                {name: inputs[name] for name in chosen},
            )


def with_dynamic_rows(original, inputs, chosen):
    model = onnx.ModelProto()
    model.CopyFrom(original)
    for value in list(model.graph.input):
        if value.name in chosen:
            shape = ["rows", *inputs[value.name].shape[1:]]
            value.type.CopyFrom(
                helper.make_tensor_type_proto(value.type.tensor_type.elem_type, shape)
            )
        else:
            model.graph.input.remove(value)
            model.graph.initializer.append(numpy_helper.from_array(inputs[value.name], value.name))
    for value in model.graph.output:
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    model.graph.ClearField("value_info")
    return model


def requests_like(request):
    shuffled = {name: np.random.default_rng(0).permuted(value) for name, value in request.items()}
    return [{name: value[:1] for name, value in shuffled.items()}, request, shuffled]


@pytest.mark.slow
def test_no_case_that_is_accepted_mixes_rows():
    checked, wrong = set(), []
    for case in all_cases():
        for model, request in batched_forms(case):
            if reason(model):
                continue
            requests = requests_like(request)
            try:
                run = load(model)
                outputs = run(join(requests))
            except Exception:
                continue  # The runtime lacks this case, or would run each request alone.
            checked.add(case.name)
            if not (gives_solo_answers(run, requests) and keeps_nan_to_itself(run, requests)):
                wrong.append(case.name)
            for described, output in zip(describe_outputs(model, Path()), outputs, strict=True):
                lengths = zip(described.shape, output.shape, strict=True)
                if any(size.number not in (None, real) for size, real in lengths):
                    wrong.append(f"the shape in {case.name}")
    assert wrong == []
    assert len(checked) > 800
