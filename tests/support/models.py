"""Tiny real models."""

import io
import json
import string
import tarfile
import zipfile
from functools import cache

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from inference.engine.onnx.small_models import make_model

FLOAT, INT64, STRING, BOOL = (
    TensorProto.FLOAT,
    TensorProto.INT64,
    TensorProto.STRING,
    TensorProto.BOOL,
)


def tensor(name, shape=("N",), element=FLOAT):
    return helper.make_tensor_value_info(name, element, shape)


def node(operator, inputs, outputs, **attributes):
    return helper.make_node(operator, inputs.split(), outputs.split(), **attributes)


def build(nodes, inputs, outputs, opset=25, domains=(), **constants):
    initializers = [
        numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()
    ]
    model = make_model(nodes, inputs, outputs, initializers, opset)
    model.opset_import.extend(helper.make_opsetid(domain, 1) for domain in domains)
    return model.SerializeToString()


def identity(element=FLOAT, shape=("N",)):
    """No node at all, since ONNX Runtime's Identity lacks some types."""
    if element in (FLOAT, INT64, STRING):
        return build(
            [node("Identity", "x", "y")],
            [tensor("x", shape, element)],
            [tensor("y", shape, element)],
        )
    return build([], [tensor("x", shape, element)], [tensor("x", shape, element)])


def times(factor, shape=("N",)):
    return build(
        [node("Mul", "x k", "y")], [tensor("x", shape)], [tensor("y", shape)], k=np.float32(factor)
    )


def two_outputs():
    nodes = [node("Neg", "x", "negative"), node("Add", "x x", "double")]
    return build(
        nodes, [tensor("x", ["N", 2])], [tensor(name, ["N", 2]) for name in ("negative", "double")]
    )


def optional_input():
    kind = helper.make_optional_type_proto(helper.make_tensor_type_proto(FLOAT, ["N"]))
    return build(
        [node("OptionalHasElement", "x", "y")],
        [helper.make_value_info("x", kind)],
        [tensor("y", [], BOOL)],
        18,
    )


def looping():
    """Multiplies matrices `steps` times, so the caller chooses how long a run takes."""
    body = helper.make_graph(
        [node("Identity", "go", "again"), node("MatMul", "state state", "next")],
        "body",
        [tensor("step", [], INT64), tensor("go", [], BOOL), tensor("state", [128, 128])],
        [tensor("again", [], BOOL), tensor("next", [128, 128])],
    )
    nodes = [
        node("Loop", "steps always start", "end", body=body),
        node("ReduceSum", "end", "y", keepdims=0),
    ]
    constants = {"always": np.True_, "start": np.eye(128, dtype=np.float32)}
    return build(nodes, [tensor("steps", [], INT64)], [tensor("y", [])], **constants)


def dense(width=600, seed=0):
    """Large enough for its weights to be shared between workers."""
    weights = np.random.default_rng(seed).standard_normal((width, width), np.float32)
    shape = ["N", width]
    return build(
        [node("MatMul", "x w", "y")], [tensor("x", shape)], [tensor("y", shape)], w=weights
    ), weights


def with_external_data(factor):
    """The files of a model whose .onnx is the same for every factor."""
    model = onnx.load_from_string(
        build([node("Mul", "x k", "y")], [tensor("x", [2])], [tensor("y", [2])])
    )
    weights = model.graph.initializer.add(
        name="k", data_type=FLOAT, dims=[2], data_location=TensorProto.EXTERNAL
    )
    weights.external_data.add(key="location", value="model.onnx.data")
    return {
        "model.onnx": model.SerializeToString(),
        "model.onnx.data": np.full(2, factor, np.float32).tobytes(),
    }


@cache
def scikit_learn_default():
    """As skl2onnx exports a classifier unless it is told otherwise: with a ZipMap."""
    from skl2onnx import to_onnx
    from sklearn.datasets import load_iris
    from sklearn.linear_model import LogisticRegression

    features, species = load_iris(return_X_y=True)
    trained = LogisticRegression(max_iter=500).fit(features, species)
    return to_onnx(trained, features[:1].astype(np.float32)).SerializeToString()


def classifier(threshold, sharpness=1.0):
    """The label is whether x is above the threshold, as in a model that is retrained each week."""
    weights = {
        "w": np.float32([[-sharpness, sharpness]]),
        "b": np.float32([threshold, -threshold]) * np.float32(sharpness),
    }
    nodes = [
        node("Gemm", "x w b", "logits"),
        node("Softmax", "logits", "scores"),
        node("ArgMax", "scores", "label", axis=1, keepdims=0),
    ]
    return build(
        nodes,
        [tensor("x", ["N", 1])],
        [tensor("label", ["N"], INT64), tensor("scores", ["N", 2])],
        **weights,
    )


def zipped(files, date=(2020, 1, 1, 0, 0, 0)):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name, date), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def tarred(files, links=()):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        for name, target in links:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, target
            archive.addfile(member)
    return buffer.getvalue()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def words(*, mask=True, shape=("N", "S")):
    """The files of a text model. The ids of a to z are 1 up, and a token's vector is [id, 1]."""
    vocabulary = {"?": 0} | {letter: at for at, letter in enumerate(string.ascii_lowercase, 1)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "?"},
    }
    inputs = [tensor(name, shape, INT64) for name in ("input_ids", "attention_mask")[: 1 + mask]]
    model = build(
        [node("Gather", "table input_ids", "last_hidden_state")],
        inputs,
        [tensor("last_hidden_state", [*shape, 2])],
        table=np.float32([[at, 1] for at in range(27)]),
    )
    return {
        "model.onnx": model,
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "sentence_bert_config.json": b'{"max_seq_length": 8}',
    }


def sentence_files(mode="mean", *more):
    """As sentence-transformers saves them."""
    kinds = enumerate(("Transformer", "Pooling", *more))
    modules = [
        {"path": f"{at}_{kind}", "type": f"sentence_transformers.{kind}"} for at, kind in kinds
    ]
    return {
        "modules.json": json.dumps(modules).encode(),
        "1_Pooling/config.json": json.dumps({"pooling_mode": mode}).encode(),
    }


def mean_colour(output="logits"):
    """Its three classes are an image's channels, and their scores the channels' means."""
    return build(
        [node("ReduceMean", "pixels axes", output, keepdims=0)],
        [tensor("pixels", ["N", 3, 8, 8])],
        [tensor(output, ["N", 3])],
        axes=[2, 3],
    )


@cache
def churn():
    """A scikit-learn pipeline's export, with the pipeline and the frame that it was fitted to."""
    import pandas as pd
    from skl2onnx import to_onnx
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    frame = pd.DataFrame(
        {
            "age": np.float32([23, np.nan, 61, 35.5, 48, 19]),
            "plan": ["basic", "žluť", "basic", "family", "family", "žluť"],
            "calls": [3, 0, 7, 1, 9, 2],
            "spend": np.float32([10.25, 80, 5.5, 42, 7, 66]),
        }
    )
    columns = make_column_transformer(
        (SimpleImputer(), ["age", "spend"]),
        (OneHotEncoder(), ["plan"]),
        (StandardScaler(), ["calls"]),
    )
    pipeline = make_pipeline(columns, LogisticRegression()).fit(frame, [1, 0, 1, 0, 1, 0])
    return to_onnx(pipeline, frame, options={"zipmap": False}).SerializeToString(), pipeline, frame


def dividing():
    """Divides integers. The lowest by -1 kills the process."""
    inputs = [tensor(name, ["N"], INT64) for name in "ab"]
    return build([node("Div", "a b", "y")], inputs, [tensor("y", ["N"], INT64)])


def sticky():
    """For the size [1, 1, 3000, 3000], it stays inside one operator for hours."""
    nodes = [
        node("ConstantOfShape", "size", "image"),
        node("MaxPool", "image", "y", kernel_shape=[1000, 1000]),
    ]
    return build(nodes, [tensor("size", [4], INT64)], [tensor("y", None)])
