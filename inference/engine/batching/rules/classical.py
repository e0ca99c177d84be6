"""The models and preprocessors of ai.onnx.ml. Most of them read a vector as a single row."""

from inference.engine.batching.errors import MISALIGNED, NodeUnproved
from inference.engine.batching.nodes import ML, Node, Rule
from inference.engine.batching.sizes import ONE, product, size
from inference.engine.batching.values import Tensor, reshaped

LABELS = "classlabels_int64s classlabels_ints classlabels_strings"
KERNEL = "coefficients kernel_params kernel_type post_transform rho support_vectors"
TREES = (
    "base_values base_values_as_tensor nodes_falsenodeids nodes_featureids nodes_hitrates "
    "nodes_hitrates_as_tensor nodes_missing_value_tracks_true nodes_modes nodes_nodeids "
    "nodes_treeids nodes_truenodeids nodes_values nodes_values_as_tensor post_transform"
)


def _matrix(node: Node, index: int = 0) -> Tensor:
    x = node.batch_first(index)
    if x.rank != 2:
        raise NodeUnproved("has an input that is not a matrix")
    return x


def _count(node: Node, attributes: str) -> int:
    """Returns the length of whichever of these lists the node has."""
    return max(len(node.attribute(name, ())) for name in attributes.split())


def preprocess(node: Node) -> Tensor:
    x = _matrix(node)
    return x.with_shape(x.shape)


def regress(node: Node) -> Tensor:
    targets = node.attribute("targets") or node.attribute("n_targets") or 1
    return _matrix(node).resized({1: size(targets)})


def classify(node: Node) -> list[Tensor]:
    x, scores = _matrix(node), _count(node, LABELS)
    if node.operator == "LinearClassifier":
        lines = _count(node, "intercepts")
        if not lines:
            raise NodeUnproved("has no intercepts to tell its number of scores by")
        scores = 2 if (lines, scores) == (1, 2) else lines
    elif _count(node, "vectors_per_class") and not _count(node, "prob_a"):
        # Without probabilities, a support vector machine gives a score for each pair of classes.
        scores = max(scores * (scores - 1) // 2, 2)
    return [x.rearranged([0]), x.resized({1: size(scores)})]


def zip_map(node: Node) -> Tensor:
    """Gives a sequence with a map for each row, which is split among requests as a vector is."""
    return _matrix(node).rearranged([0])


def one_hot(node: Node) -> Tensor:
    x = node.tensor(0)
    return x.with_shape([*x.shape, size(_count(node, "cats_int64s cats_strings"))])


def join_features(node: Node) -> Tensor:
    first = _matrix(node)
    for index in node.given(1):
        first.require_aligned(_matrix(node, index), 0)
    return first.resized({1: size(sum(node.attribute("inputdimensions")))})


def extract_features(node: Node) -> Tensor:
    """Gathers along the last axis by the flattened indices. A vector gives a matrix of one row."""
    x, indices = node.tensor(0), node.tensor(1)
    x.require_apart([-1])
    flat = reshaped(indices.with_shape(indices.shape), [product(indices.shape)])
    if flat.axis is None:
        return x.resized({-1: flat.shape[0]}) if x.rank > 1 else Tensor((ONE, *flat.shape))
    if x.axis is not None:
        raise NodeUnproved(MISALIGNED)
    return flat.rearranged([*(x.shape[:-1] or [ONE]), 0])


RULES = (
    Rule("ArrayFeatureExtractor", extract_features, "", ML),
    Rule("FeatureVectorizer", join_features, "inputdimensions", ML),
    Rule(
        "Imputer",
        preprocess,
        "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64",
        ML,
    ),
    Rule("Normalizer", preprocess, "norm", ML),
    Rule("OneHotEncoder", one_hot, "cats_int64s cats_strings zeros", ML),
    Rule("Scaler", preprocess, "offset scale", ML),
    Rule("ZipMap", zip_map, LABELS, ML),
    Rule(
        "LinearClassifier",
        classify,
        f"{LABELS} coefficients intercepts multi_class post_transform",
        ML,
    ),
    Rule("LinearRegressor", regress, "coefficients intercepts post_transform targets", ML),
    Rule("SVMClassifier", classify, f"{LABELS} {KERNEL} prob_a prob_b vectors_per_class", ML),
    Rule("SVMRegressor", regress, f"{KERNEL} n_supports one_class", ML),
    Rule(
        "TreeEnsembleClassifier",
        classify,
        f"{LABELS} {TREES} class_ids class_nodeids class_treeids class_weights "
        "class_weights_as_tensor",
        ML,
    ),
    Rule(
        "TreeEnsembleRegressor",
        regress,
        f"{TREES} aggregate_function n_targets target_ids target_nodeids target_treeids "
        "target_weights target_weights_as_tensor",
        ML,
    ),
    Rule(
        "TreeEnsemble",
        regress,
        "aggregate_function leaf_targetids leaf_weights membership_values n_targets "
        "nodes_falseleafs nodes_falsenodeids nodes_featureids nodes_hitrates "
        "nodes_missing_value_tracks_true nodes_modes nodes_splits nodes_trueleafs "
        "nodes_truenodeids post_transform tree_roots",
        ML,
    ),
)
