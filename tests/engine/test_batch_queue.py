from concurrent.futures import ThreadPoolExecutor

import numpy as np

from inference.errors import BadRequest
from tests.engine.running import infer
from tests.support.models import INT64, build, node, tensor


def test_one_bad_request_in_a_batch_fails_alone(make_engine, make_spec):
    lookup = build(
        [node("Gather", "table x", "y")],
        [tensor("x", ["N"], INT64)],
        [tensor("y")],
        table=np.float32([5, 6, 7]),
    )
    engine, spec = make_engine(), make_spec(lookup, max_batch_size=4, max_batch_wait_ms=5000)

    def call(index):
        try:
            (output,), _, batch = infer(engine, spec, x=np.array([index]))
        except BadRequest as error:
            return "Shapes received: 'x' [1]" in str(error), None
        return output.tolist(), batch

    with ThreadPoolExecutor(4) as pool:
        answers, batches = zip(*pool.map(call, [0, 1, 2, 1]), strict=True)
        assert (answers, sorted(batches)) == (([5], [6], [7], [6]), [0, 0, 0, 4])
        assert [answer for answer, _ in pool.map(call, [0, 99, 2, 1])] == [[5], True, [7], [6]]
