"""Triton's rules for what passes between the steps of an ensemble."""

import numpy as np

from tests.support import models
from tests.support.clients import new_name, ok, refused
from tests.support.pipelines import chain, made


def config(max_batch_size, given, made, more=""):
    """`given` and `made` are the rest of the entries for x and y."""
    return f"""max_batch_size: {max_batch_size} {more}
        input [ {{ name: "x" data_type: TYPE_FP32 {given} }} ]
        output [ {{ name: "y" data_type: TYPE_FP32 {made} }} ]"""


def model(api, content, *stated, **files):
    return api.serve(
        models.zipped({"model.onnx": content, "config.pbtxt": config(*stated)} | files)
    )


def ensemble(names, *stated):
    steps = ",".join(
        f"""{{ model_name: "{step["model"]}" model_version: -1
            input_map {{ key: "x" value: "{step["inputs"]["x"]}" }}
            output_map {{ key: "y" value: "{step["outputs"]["y"]}" }} }}"""
        for step in chain(*names)["steps"]
    )
    more = f'platform: "ensemble" ensemble_scheduling {{ step [ {steps} ] }}'
    return models.zipped({"config.pbtxt": config(*stated, more)})


def infer(api, name, values, **more):
    array = np.array(values)
    entry = {"name": "x", "datatype": "FP32", "shape": array.shape, "data": array.ravel().tolist()}
    return api.post(f"/v2/models/{name}/infer", json={"inputs": [entry], **more})


def answer(api, name, values, **more):
    (output,) = ok(infer(api, name, values, **more))["outputs"]
    return np.reshape(output["data"], output["shape"]).tolist()


def test_steps_see_their_models_reshapes_and_a_nested_ensembles_own(api):
    row = "dims: [1] reshape { shape: [] }"
    flat = model(api, models.times(2), 8, row, row)
    column = model(api, models.times(3, ["N", 1]), 8, "dims: [1]", "dims: [1]")
    square = "dims: [1, 1] reshape { shape: [1] }"
    inner = api.serve(ensemble([flat, column], 8, square, square))
    outer = api.serve(ensemble([inner, inner], 4, "dims: [1, 1]", "dims: [1, 1]"))
    assert answer(api, outer, [[[1]], [[2]]]) == [[[36]], [[72]]]
    refused(infer(api, outer, [[[1]]] * 5), 400, "batch-size must be <= 4")
    metadata = ok(api.get(f"/v2/models/{inner}"))
    assert (metadata["platform"], metadata["inputs"][0]["shape"]) == ("ensemble", [-1, 1, 1])
    # Examples are run in a process of their own, which must see the same shapes.
    kept = api.put(f"/api/models/{outer}/examples/one", json={"inputs": {"x": [[[1]]]}})
    assert kept.status_code == 201
    assert ok(api.get(f"/api/models/{outer}/examples/one"))["outputs"] == {"y": [[[36]]]}
    # A pipeline of our own sees the shapes too, and is not held to the config's rows.
    assert answer(api, made(api, chain(flat)), [[1]] * 9) == [[2]] * 9

    too_many = ensemble([flat], 16, "dims: [1]", "dims: [1]")
    refused(api.upload(new_name(), too_many), 400, "max_batch_size is 16", "only 8")
    too_wide = ensemble([flat], 8, "dims: [2]", "dims: [1]")
    refused(api.upload(new_name(), too_wide), 400, "float32[-1,2]", "must be float32[-1,1]")


def test_a_batch_of_one_passes_to_and_from_a_model_that_takes_no_batches(api):
    pair = "dims: [2]"
    single = model(api, models.times(2, [2]), 0, pair, pair)
    labelled = f'{pair} label_filename: "names"'
    batched = model(api, models.times(3, ["N", 2]), 8, pair, labelled, names="no\nyes\n")
    with_batches = api.serve(ensemble([single, batched], 8, pair, pair))
    assert answer(api, with_batches, [[1, 2]]) == [[6, 12]]
    refused(infer(api, with_batches, [[1, 2], [3, 4]]), 400, "must have one row")
    without = api.serve(ensemble([batched], 0, pair, pair))
    assert answer(api, without, [1, 2]) == [3, 6]
    top = [{"name": "y", "parameters": {"classification": 1}}]
    ((best,),) = answer(api, with_batches, [[1, 2]], outputs=top)
    assert best.endswith(":1:yes")
