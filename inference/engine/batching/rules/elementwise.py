"""Operators that compute each element from the elements at the same place in their inputs."""

from inference.engine.batching.alignment import broadcast
from inference.engine.batching.errors import NodeUnproved
from inference.engine.batching.nodes import MICROSOFT, ML, Node, Rule
from inference.engine.batching.values import Tensor, Value


def elementwise(node: Node) -> Tensor:
    return broadcast(*map(node.tensor, node.given()))


def with_parameters(node: Node) -> Tensor:
    """The inputs after the first are scalars, or have one value for each index of the last axis."""
    x = node.tensor(0)
    broadcast(x, *map(node.shared, node.given(1)))
    return x.with_shape(x.shape)


def parametric_relu(node: Node) -> Tensor:
    x, result = node.tensor(0), elementwise(node)
    # The kernel would broadcast both ways, but the runtime's rewrites assume that it does not.
    if result.shape != x.shape:
        raise NodeUnproved("has a slope that may be larger than its input")
    return result


def identity(node: Node) -> list[Value]:
    return [value for value in node.inputs if value is not None]


def cast_like(node: Node) -> Tensor:
    return broadcast(node.tensor(0))  # Only the second input's type is used.


def dropout(node: Node) -> Tensor:
    if any(training != 0 for training in node.sizes(2)):
        raise NodeUnproved("may be in training mode, which draws random numbers")
    return node.tensor(0)


RULES = (
    Rule(
        "Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor HardSwish IsNaN Log Mish "
        "Reciprocal Relu Round Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh",
        elementwise,
    ),
    Rule("BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Mean Pow StringConcat Sum", elementwise),
    Rule("Celu Elu LeakyRelu Swish ThresholdedRelu", elementwise, "alpha"),
    Rule("BitShift", elementwise, "direction"),
    Rule("Gelu", elementwise, "approximate"),
    Rule("HardSigmoid", elementwise, "alpha beta"),
    Rule("IsInf", elementwise, "detect_negative detect_positive"),
    Rule("RegexFullMatch", elementwise, "pattern"),
    Rule("Selu", elementwise, "alpha gamma"),
    Rule("Shrink", elementwise, "bias lambd"),
    Rule("PRelu", parametric_relu),
    Rule("Clip", with_parameters, "min max"),
    Rule("CastLike", cast_like, "round_mode saturate"),
    Rule("Dropout", dropout, "ratio seed"),
    Rule("Identity", identity),
    Rule("Gelu QuickGelu", elementwise, "alpha", MICROSOFT, inputs=1),
    Rule("BiasGelu FastGelu", with_parameters, "", MICROSOFT, inputs=2),
    Rule("MurmurHash3", elementwise, "positive seed", MICROSOFT, inputs=1),
    Rule("Binarizer", elementwise, "threshold", ML),
    Rule(
        "CategoryMapper", elementwise, "cats_int64s cats_strings default_int64 default_string", ML
    ),
    Rule(
        "LabelEncoder",
        elementwise,
        "classes_strings default_float default_int64 default_string default_tensor keys_floats "
        "keys_int64s keys_strings keys_tensor values_floats values_int64s values_strings "
        "values_tensor",
        ML,
    ),
)
