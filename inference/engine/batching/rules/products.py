"""Matrix products, which must neither sum over the batch axis nor have it on both sides."""

from collections import Counter
from collections.abc import Hashable

from inference.engine.batching.alignment import align, broadcast, from_the_end
from inference.engine.batching.errors import NodeUnproved
from inference.engine.batching.nodes import MICROSOFT, Node, Rule
from inference.engine.batching.sizes import size
from inference.engine.batching.values import Tensor


def multiply(node: Node, left: Tensor, right: Tensor) -> Tensor:
    """Follows a MatMul, with an operand's last two axes swapped if the attributes say so."""
    output = from_the_end(max(left.rank, right.rank) - 2)
    operands = []
    for tensor, axes, flag in ((left, "mk", "transA"), (right, "kn", "transB")):
        labels: list[Hashable] = ["k"]
        if tensor.rank > 1:
            labels = [
                *from_the_end(tensor.rank - 2),
                *(axes[::-1] if node.attribute(flag) else axes),
            ]
            output.append(axes.replace("k", ""))
        operands.append((tensor, labels))
    return align(operands, output)


def matmul(node: Node) -> Tensor:
    if node.attribute("transBatchA") or node.attribute("transBatchB"):
        raise NodeUnproved("moves its leading axes in a way that the proof does not follow")
    return multiply(node, node.tensor(0), node.tensor(1))


def gemm(node: Node) -> Tensor:
    result = multiply(node, node.tensor(0), node.tensor(1))
    return with_bias(result, node, 2)


def with_bias(result: Tensor, node: Node, index: int) -> Tensor:
    if node.has(index):
        result.require_aligned(broadcast(result, node.tensor(index)), result.axis)
    return result


def matmul_with_packed_weights(node: Node) -> Tensor:
    x = node.tensor(0)
    node.require_shared(1)
    x.require_apart([-1])
    return x.resized({-1: size(node.attribute("N"))})


def distances(node: Node) -> Tensor:
    return align([(node.tensor(0), ["m", "k"]), (node.tensor(1), ["n", "k"])], ["m", "n"])


def einsum(node: Node) -> Tensor:
    equation = node.attribute("equation").decode().replace(" ", "")
    inputs, arrow, output = equation.partition("->")
    tensors = [node.tensor(index) for index in node.given()]
    operands = [
        (tensor, _labels(term, tensor.rank - len(term.replace("...", ""))))
        for tensor, term in zip(tensors, inputs.split(","), strict=True)
    ]
    if any(len(set(labels)) != len(labels) for each, labels in operands if each.axis is not None):
        raise NodeUnproved("takes a diagonal of a tensor that has the batch axis")
    if not arrow:
        uses = Counter(filter(str.isalpha, inputs))
        if not inputs.islower():
            raise NodeUnproved("leaves the order of its output's axes implicit")
        output = "..." + "".join(sorted(letter for letter in uses if uses[letter] == 1))
    unnamed = max(sum(isinstance(label, int) for label in labels) for _, labels in operands)
    return align(operands, _labels(output, unnamed))


def _labels(term: str, unnamed: int) -> list[Hashable]:
    before, ellipsis, after = term.partition("...")
    return [*before, *(from_the_end(unnamed) if ellipsis else []), *after]


RULES = (
    Rule("Einsum", einsum, "equation"),
    Rule("Gemm", gemm, "alpha beta transA transB"),
    Rule("MatMul", matmul),
    Rule("CDist", distances, "metric", MICROSOFT, inputs=2),
    Rule(
        "FusedGemm",
        gemm,
        "activation activation_alpha activation_beta activation_gamma alpha beta transA transB",
        MICROSOFT,
        inputs=3,
    ),
    Rule("FusedMatMul", matmul, "alpha transA transB transBatchA transBatchB", MICROSOFT, inputs=2),
    Rule(
        "MatMulNBits",
        matmul_with_packed_weights,
        "K N accuracy_level bits block_size",
        MICROSOFT,
        inputs=6,
    ),
)
