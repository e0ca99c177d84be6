"""Saves small models with mlflow.onnx. MLflow's own Python runs this, with a folder to fill."""

import sys
from pathlib import Path

import mlflow.onnx
import numpy as np
from mlflow.models import infer_signature
from onnx import numpy_helper
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType, Int64TensorType
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder


def save(name, model, example=None):
    signature = None if example is None else infer_signature(example)
    path = Path(sys.argv[1], name)
    mlflow.onnx.save_model(model, path, signature=signature, pip_requirements=[])


iris = load_iris(as_frame=True)
frame = iris.data.set_axis(["sepal length", "sepal width", "petal length", "petal width"], axis=1)
matrix, species = frame.to_numpy(np.float32), iris.target_names[iris.target]

with_blanks = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1)
trees = HistGradientBoostingClassifier(max_iter=10).fit(with_blanks, species)
save("columns", to_onnx(trees, matrix), with_blanks)

network = MLPRegressor(hidden_layer_sizes=300, max_iter=5, random_state=0)
exported = to_onnx(network.fit(matrix, iris.target), matrix)
# MLflow puts weights in a file of their own if they are raw bytes, as PyTorch writes them.
for weights in exported.graph.initializer:
    weights.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weights), weights.name))
save("tensors", exported, matrix)
assert list(Path(sys.argv[1], "tensors").glob("*.data"))

two_targets = LinearRegression().fit(matrix, matrix[:, :2] * 2)
save("unsigned", to_onnx(two_targets, matrix))

# MLflow's server cannot feed pandas' own type of strings to a model, so the species are numbers.
mixed = frame[["petal width"]].set_axis(["width"], axis=1).assign(species=iris.target)
encoder = make_column_transformer((OneHotEncoder(), ["species"]), remainder="passthrough")
pipeline = make_pipeline(encoder, LinearRegression()).fit(mixed, frame["petal length"])
inputs = [("width", FloatTensorType([None])), ("species", Int64TensorType([None]))]
save("inputs", to_onnx(pipeline, initial_types=inputs), mixed)
