"""Models that take one matrix, and the files that name its columns."""

import json

import numpy as np
import onnx
import yaml

from tests.support import models
from tests.support.models import build, node, tensor

NAMES = ["age", "monthly spend", "calls"]
WEIGHTS = {"age": 1, "monthly spend": 100, "calls": 10_000}
ROW = {"calls": 3, "age": 1, "monthly spend": 2}
ANSWER = 30_201  # Each column has digits of its own, so a swap shows.


def weighted(names=NAMES, metadata=None, matrix="X", rows="N"):
    """Sums its columns, each times its weight."""
    weights = np.float32([[WEIGHTS.get(name, 0)] for name in names])
    inputs, outputs = [tensor(matrix, [rows, len(names)])], [tensor("y", [rows, 1])]
    model = onnx.load_from_string(
        build([node("MatMul", f"{matrix} w", "y")], inputs, outputs, w=weights)
    )
    if metadata is not None:
        model.metadata_props.add(key="feature_names", value=metadata)
    return model.SerializeToString()


def named(names=NAMES, **more):
    return weighted(names, json.dumps(names), **more)


def mlmodel(specs, params=None, **flavor):
    """`specs` are the signature's inputs. A bare name stands for a column of doubles."""
    specs = [{"type": "double", "name": each} if type(each) is str else each for each in specs]
    flavors = {"onnx": {"data": "model.onnx", "onnx_session_options": None, **flavor}}
    signature = {"inputs": json.dumps(specs), "outputs": None, "params": params}
    return yaml.safe_dump({"flavors": flavors, "signature": signature})


def saved(content, text):
    return models.zipped({"model/model.onnx": content, "model/MLmodel": text})


def one_hot(categories):
    """Gives zeros for any other text, as OneHotEncoder(handle_unknown="ignore") does."""
    encoder = node("OneHotEncoder", "plan", "y", cats_strings=categories, domain="ai.onnx.ml")
    ports = [tensor("plan", ["N"], models.STRING)], [tensor("y", ["N", len(categories)])]
    return build([encoder], *ports, domains=["ai.onnx.ml"])
