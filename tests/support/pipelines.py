"""Definitions of pipelines, and small models for their steps."""

import json

import numpy as np
from hypothesis import strategies as st

from tests.support import models
from tests.support.clients import new_name, ok
from tests.support.models import node, tensor


def step(model, given, made, version="1"):
    """Is for a model from x to y, or from a and b to y if it is given two tensors."""
    given = given.split()
    inputs = dict(zip("x" if len(given) == 1 else "ab", given, strict=True))
    return {"model": model, "version": version, "inputs": inputs, "outputs": {"y": made}}


def definition(*steps, inputs="x", outputs="y"):
    return {"inputs": inputs.split(), "outputs": outputs.split(), "steps": list(steps)}


def chain(*names, version="1"):
    tensors = ["x", *(f"t{at}" for at in range(1, len(names))), "y"]
    return definition(
        *(step(name, *tensors[at : at + 2], version) for at, name in enumerate(names))
    )


def diamond(left, right, join):
    """The steps are not in the order of their data."""
    return definition(step(join, "l r", "y"), step(left, "x", "l"), step(right, "x", "r"))


def put(api, name, stated, version="1", **query):
    return api.upload(name, json.dumps(stated), version, **query)


def made(api, stated, **query):
    name = new_name()
    ok(put(api, name, stated, **query), 201)
    return name


def subtracting():
    return models.build([node("Sub", "a b", "y")], [tensor("a"), tensor("b")], [tensor("y")])


def unsteady(factor):
    """Multiplies, and has an operator that keeps it from ever being run inline."""
    nodes = [node("Tile", "x once", "same"), node("Mul", "same k", "y")]
    return models.build(nodes, [tensor("x")], [tensor("y")], once=[1], k=np.float32(factor))


@st.composite
def graphs(draw):
    """Gives steps that each add up some earlier tensors, in any order, and the tensors' values."""
    values, steps = {"x": 1}, []
    for at in range(draw(st.integers(1, 8))):
        given = draw(st.lists(st.sampled_from(list(values)), min_size=1, max_size=3))
        inputs = {f"in{place}": name for place, name in enumerate(given)}
        steps.append({"model": f"t{at}", "inputs": inputs, "outputs": {"y": f"t{at}"}})
        values[f"t{at}"] = sum(map(values.get, given)) + 1
    return draw(st.permutations(steps)), values
