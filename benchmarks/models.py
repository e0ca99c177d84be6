"""The benchmark's models. Three have weights from huggingface.co; the rest are made here."""

import shutil
from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper

from benchmarks import untrained
from inference.engine.onnx.small_models import make_model

IMAGE = (3, 224, 224)
COLUMNS = 200


class Network:
    """A float model from `input` to `output`, built one operator at a time."""

    def __init__(self, weights: dict[str, Any]) -> None:
        self.weights = weights
        self._nodes: list[onnx.NodeProto] = []

    def __call__(self, operator: str, *inputs: str, **attributes: Any) -> str:
        self._nodes.append(
            helper.make_node(operator, inputs, [f"v{len(self._nodes)}"], **attributes)
        )
        return str(self._nodes[-1].output[0])

    def build(self, takes: Sequence[int], gives: Sequence[int]) -> onnx.ModelProto:
        self._nodes[-1].output[0] = "output"
        used = {name for node in self._nodes for name in node.input}
        return make_model(
            self._nodes,
            [helper.make_tensor_value_info("input", TensorProto.FLOAT, ["batch", *takes])],
            [helper.make_tensor_value_info("output", TensorProto.FLOAT, ["batch", *gives])],
            [
                numpy_helper.from_array(self.weights[name], name)
                for name in sorted(used & {*self.weights})
            ],
            opset=17,
        )


def tiny(outputs: int = 2) -> onnx.ModelProto:
    """Builds a 4-8-2 perceptron. It computes next to nothing, and so it measures the server."""
    random = np.random.default_rng(0)
    sizes = [(4, 8), (8,), (8, outputs), (outputs,)]
    net = Network(
        {f"w{at}": random.standard_normal(size, np.float32) for at, size in enumerate(sizes)}
    )
    net("Gemm", net("Relu", net("Gemm", "input", "w0", "w1")), "w2", "w3")
    return net.build([4], [outputs])


def echo() -> onnx.ModelProto:
    """Gives an image back, and so it measures the codecs."""
    net = Network({})
    net("Identity", "input")
    return net.build(IMAGE, IMAGE)


def trained_resnet(depth: int) -> onnx.ModelProto:
    from safetensors.numpy import load_file

    return resnet(load_file(hf_hub_download(f"timm/resnet{depth}.a1_in1k", "model.safetensors")))


def resnet(weights: dict[str, Any]) -> onnx.ModelProto:
    net = Network(weights)

    def layer(x: str, convolution: str, norm: str, stride: int = 1) -> str:
        kernel = f"{convolution}.weight"
        margin = net.weights[kernel].shape[2] // 2
        statistics = (
            f"{norm}.{each}" for each in ("weight", "bias", "running_mean", "running_var")
        )
        convolved = net("Conv", x, kernel, strides=(stride, stride), pads=4 * [margin])
        return net("BatchNormalization", convolved, *statistics)

    stem = net("Relu", layer("input", "conv1", "bn1", 2))
    x = net("MaxPool", stem, kernel_shape=(3, 3), strides=(2, 2), pads=4 * [1])
    for block in sorted({name[: len("layer1.0")] for name in net.weights if "layer" in name}):
        stride = 1 + (block.endswith(".0") and block != "layer1.0")
        strides = (1, stride, 1) if f"{block}.conv3.weight" in net.weights else (stride, 1)
        inner = x
        for at, each in enumerate(strides, 1):
            inner = layer(inner, f"{block}.conv{at}", f"{block}.bn{at}", each)
            inner = net("Relu", inner) if at < len(strides) else inner
        if f"{block}.downsample.0.weight" in net.weights:
            x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = net("Relu", net("Add", x, inner))
    net("Gemm", net("Flatten", net("GlobalAveragePool", x)), "fc.weight", "fc.bias", transB=1)
    return net.build(IMAGE, [1000])


def minilm() -> Path:
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def photo(name: str) -> bytes:
    """Returns `china` or `flower`, one of scikit-learn's sample JPEGs of 640 by 427."""
    return files("sklearn.datasets.images").joinpath(f"{name}.jpg").read_bytes()


def resnet_files(folder: Path, depth: int) -> dict[str, bytes]:
    """Returns a Hugging Face export, with the model, its labels and its preprocessor."""
    configs = ("config.json", "preprocessor_config.json")
    return {
        "onnx/model.onnx": ensure(folder, f"resnet{depth}").read_bytes(),
        **{
            name: Path(hf_hub_download(f"microsoft/resnet-{depth}", name)).read_bytes()
            for name in configs
        },
    }


def patients() -> tuple[Any, Any]:
    """Returns the 30 features and the diagnoses of scikit-learn's Wisconsin breast cancer data."""
    from sklearn.datasets import load_breast_cancer

    features, diagnoses = load_breast_cancer(return_X_y=True)
    return features.astype(np.float32), diagnoses


def forest(zipmap: bool) -> onnx.ModelProto:
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import FloatTensorType
    from sklearn.ensemble import RandomForestClassifier

    trained = RandomForestClassifier(100, random_state=0).fit(*patients())
    columns = [("input", FloatTensorType([None, 30]))]
    opsets = {"": 17, "ai.onnx.ml": 3}
    options = {"zipmap": zipmap}
    model: onnx.ModelProto = convert_sklearn(
        trained, "forest", columns, options=options, target_opset=opsets
    )
    return model


def identity(element: int) -> onnx.ModelProto:
    x, y = (
        helper.make_tensor_value_info(name, element, ["rows", "columns"])
        for name in ("input", "output")
    )
    return make_model([helper.make_node("Identity", ["input"], ["output"])], [x], [y])


def columns() -> onnx.ModelProto:
    """Builds a model with one input for each column, as scikit-learn pipelines export."""
    names = [f"column{at}" for at in range(COLUMNS)]
    *inputs, output = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, 1])
        for name in (*names, "output")
    )
    return make_model([helper.make_node("Sum", names, ["output"])], inputs, [output])


def mean() -> onnx.ModelProto:
    net = Network({})
    net("ReduceMean", "input", axes=[2, 3], keepdims=0)
    return net.build((3, 1280, 1280), [3])


BUILDERS: dict[str, Callable[[], onnx.ModelProto | Path]] = {
    "tiny": tiny,
    "tabular": lambda: forest(zipmap=False),
    "echo": echo,
    "minilm": minilm,
    "resnet18": lambda: trained_resnet(18),
    "resnet50": lambda: trained_resnet(50),
    "convnet": lambda: resnet(untrained.resnet18_weights()),
    "encoder": untrained.encoder,
    "zipmap": lambda: forest(zipmap=True),
    "strings": lambda: identity(TensorProto.STRING),
    "int64": lambda: identity(TensorProto.INT64),
    "bool": lambda: identity(TensorProto.BOOL),
    "float16": lambda: identity(TensorProto.FLOAT16),
    "columns": columns,
    "mean": mean,
}


def ensure(folder: Path, name: str) -> Path:
    """Returns the model as NAME/1/model.onnx, which onnxruntime-server and Triton both read."""
    path = folder / name / "1" / "model.onnx"
    if not path.exists():
        built = BUILDERS[name]()
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(built, Path):
            shutil.copyfile(built, path)
        else:
            onnx.save(built, path)
    return path
