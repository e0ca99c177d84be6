import numpy as np

from inference.engine.merging import rows_and_kind
from tests.support.models import build, node, tensor


def test_only_a_request_that_the_proof_covers_can_be_merged(checker, make_spec):
    inputs = [tensor("a", ["N", "S"]), tensor("b", ["M", "S"]), tensor("k", [1])]
    nodes = [node("Sum", "a b k", "y")]
    content = build(nodes, inputs, [tensor("y", ["N", "S"])], k=np.float32([1]))
    signature = checker.report(make_spec(content)).signature

    def judge(**shapes):
        return rows_and_kind({name: np.ones(shape) for name, shape in shapes.items()}, signature)

    assert judge(a=(2, 3), b=(2, 3)) == (2, ((3,), (3,)))
    assert judge(a=(2, 3), b=(1, 3)) == (0, None)
    assert judge(a=(2, 3), b=(2, 1)) == (0, None)
    assert judge(a=(2, 3), b=()) == (0, None)
    assert judge(a=(2, 0), b=(2, 0)) == (0, None)
    assert judge(a=(2, 3), b=(2, 3), k=(1,)) == (0, None)
