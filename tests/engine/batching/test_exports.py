"""What people really export must be proved, and must then give each caller its solo answer."""

import lzma
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantFormat, quantize_static
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn import (
    cluster,
    decomposition,
    ensemble,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks import models as benchmark_models
from inference.engine.load_check.inspection import all_nodes, read_signature
from inference.engine.onnx.runtime import open_session
from inference.schema.options import Options
from inference.schema.synthetic_inputs import make_inputs
from inference.tuning import rewrites
from tests.engine.batching.running import gives_solo_answers, load, reason
from tests.support import models, needs

pytestmark = pytest.mark.slow

EXPORTS = Path(__file__).parents[2] / "data" / "exports"
TRANSFORMERS = (
    *("bert-eager-torchscript-14", "distilbert-sdpa-torchscript-14", "mpnet-eager-torchscript-14"),
    *("vit-eager-torchscript-14", "roberta-sdpa-torchscript-17", "bert-sdpa-dynamo-18"),
    *("xlm-roberta-eager-dynamo-18", "vit-sdpa-dynamo-18", "distilbert-sdpa-dynamo-23"),
)


def exported(name):
    return onnx.load_from_string(lzma.decompress((EXPORTS / f"{name}.onnx.xz").read_bytes()))


def made_up_requests(model):
    signature = read_signature(open_session(model.SerializeToString(), Options(), None, 1), model)
    return [make_inputs(signature, rows, seed=rows) for rows in (1, 3, 2)]


def check(model, requests=None):
    assert reason(model) == ""
    assert gives_solo_answers(load(model), requests or made_up_requests(model))


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_an_exported_transformer_is_proved(name):
    check(exported(name))


@pytest.mark.parametrize(
    ("rewrite", "operators"),
    [
        (rewrites.fuse, {"Attention", "EmbedLayerNormalization", "SkipLayerNormalization"}),
        (rewrites.quantise_static, {"QuantizeLinear", "DequantizeLinear"}),
        (rewrites.quantise_weights, {"MatMulNBits"}),
    ],
    ids=["fused", "static int8", "8-bit weights"],
)
def test_a_tuned_transformer_is_proved(tmp_path, rewrite, operators):
    source, target = tmp_path / "a.onnx", tmp_path / "b.onnx"
    original = exported("bert-eager-torchscript-14")
    onnx.save(original, source)
    job = rewrites.Rewrite(source, target, tmp_path)
    rewrite(replace(job, ranges=rewrites.find_ranges(job, made_up_requests(original))))
    tuned = onnx.load(target)
    assert operators <= {node.op_type for node in all_nodes(tuned)}
    check(tuned)


def test_a_network_of_quantised_operators_is_proved(tmp_path):
    random = np.random.default_rng(0)
    shapes = {"kernel": (3, 3, 1, 1), "dense": (6, 2), "bias": (2,)}
    net = benchmark_models.Network(
        {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    )
    convolved = net("Conv", "input", "kernel")
    joined = net("Concat", net("Add", convolved, "input"), net("Sigmoid", convolved), axis=1)
    pooled = net("GlobalAveragePool", net("AveragePool", joined, kernel_shape=[2, 2]))
    net("Gemm", net("Flatten", pooled), "dense", "bias")
    original = net.build([3, 4, 4], [2])
    requests = made_up_requests(original)
    reader = SimpleNamespace(get_next=partial(next, iter(requests), None))
    quantize_static(original, tmp_path / "int8.onnx", reader, QuantFormat.QOperator)
    quantised = onnx.load(tmp_path / "int8.onnx")
    operators = {node.op_type for node in all_nodes(quantised)}
    assert {"QLinearConv", "QLinearAdd", "QLinearConcat", "QGemm"} <= operators
    check(quantised, requests)


def test_minilm_is_proved_quickly():
    model = onnx.load(needs.minilm())
    started = time.process_time()
    assert reason(model) == ""
    assert time.process_time() - started < 0.5


@pytest.mark.parametrize(
    "make",
    [
        benchmark_models.tiny,
        benchmark_models.columns,
        lambda: needs.from_hub(benchmark_models.trained_resnet, 18),
    ],
    ids=["perceptron", "columns", "ResNet"],
)
def test_a_benchmark_model_is_proved(make):
    check(make())


FEATURES = np.random.default_rng(0).integers(0, 4, (60, 4)).astype(np.float32)
TRANSFORMS_AND_REGRESSORS = [
    *(preprocessing.StandardScaler(), preprocessing.MinMaxScaler(), preprocessing.Normalizer()),
    *(preprocessing.OneHotEncoder(), preprocessing.OrdinalEncoder(), impute.SimpleImputer()),
    *(preprocessing.PolynomialFeatures(), decomposition.PCA(2), cluster.KMeans(3, random_state=0)),
    *(linear_model.Ridge(), svm.SVR(), neighbors.KNeighborsRegressor(weights="distance")),
    ensemble.GradientBoostingRegressor(n_estimators=3),
]
CLASSIFIERS = [
    *(linear_model.LogisticRegression(), svm.SVC(), svm.LinearSVC(), tree.DecisionTreeClassifier()),
    *(ensemble.RandomForestClassifier(3), ensemble.GradientBoostingClassifier(n_estimators=3)),
    *(ensemble.AdaBoostClassifier(n_estimators=3), ensemble.BaggingClassifier(n_estimators=3)),
    *(naive_bayes.GaussianNB(), naive_bayes.MultinomialNB(), naive_bayes.BernoulliNB()),
    *(neighbors.KNeighborsClassifier(), neural_network.MLPClassifier([4], tol=1, random_state=0)),
]


def check_fitted(estimator, classes, options=None):
    fitted = estimator.fit(FEATURES, np.arange(len(FEATURES)) % classes)
    model = to_onnx(fitted, FEATURES[:1], options=options)
    check(model, [{"X": FEATURES[:1]}, {"X": FEATURES[1:5]}, {"X": FEATURES[5:7]}])


def class_name(estimator):
    return type(estimator).__name__


@pytest.mark.parametrize("estimator", TRANSFORMS_AND_REGRESSORS, ids=class_name)
def test_a_scikit_learn_transform_or_regressor_is_proved(estimator):
    check_fitted(estimator, 3)


@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=class_name)
@pytest.mark.parametrize(("classes", "options"), [(2, None), (3, None), (4, {"zipmap": False})])
def test_a_scikit_learn_classifier_is_proved(estimator, classes, options):
    has_zipmap = not isinstance(estimator, svm.LinearSVC)
    check_fitted(estimator, classes, options if has_zipmap else None)


def test_a_pipeline_of_columns_is_proved():
    content, _, frame = models.churn()
    parts = frame[:1], frame[1:4], frame[4:]
    check(content, [{name: part[[name]].to_numpy() for name in frame} for part in parts])


@pytest.mark.parametrize("shape", [[-1], [-1, 1]])
@pytest.mark.parametrize("settings", [{}, {"ngram_range": (1, 2), "stop_words": ["the"]}])
def test_tf_idf_is_proved_although_its_tokens_are_padded(shape, settings):
    fitted = TfidfVectorizer(lowercase=False, **settings).fit(["a cat sat", "the dog ran far"])
    columns = [("x", StringTensorType([None, *shape[1:]]))]
    texts = [[""], ["cat sat", "the dog ran far, the cat sat # #"], ["?", "dog"]]
    requests = [{"x": np.array(each, object).reshape(shape)} for each in texts]
    check(to_onnx(fitted, initial_types=columns), requests)
