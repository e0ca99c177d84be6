from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests.support.clients import ok, refused
from tests.support.grpc_clients import triton, triton_input
from tests.support.pipelines import chain, definition, diamond, made, step, subtracting, unsteady


def test_pipelines_that_use_full_queues_in_opposite_orders_answer_or_are_refused(start):
    server = start("--processes", "1", "--workers", "1", "--queue-limit", "1", "--grpc-port", "0")
    api = server.api
    five, two, minus = map(api.serve, (unsteady(5), unsteady(2), subtracting()))
    crossed = made(api, diamond(two, five, minus))
    factors = {
        crossed: -3,
        made(api, diamond(five, two, minus)): 3,
        made(api, chain(two, crossed, five)): -30,
        five: 5,
    }
    names = list(factors) * 50

    def call(at):
        reply = api.run(names[at], {"x": [at]})
        if reply.is_success:
            assert ok(reply) == {"y": [at * factors[names[at]]]}
        else:
            refused(reply, 503, "overloaded")
        return reply.is_success

    with ThreadPoolExecutor(16) as threads:
        assert any(list(threads.map(call, range(len(names)))))
    assert all(map(call, range(len(factors))))
    with triton.InferenceServerClient(f"127.0.0.1:{server.port('grpc')}") as client:
        headers = {"authorization": f"Bearer {server.key}"}
        result = client.infer(crossed, [triton_input("x", np.float32([2]))], headers=headers)
    assert result.as_numpy("y").tolist() == [-6]

    # One request's steps may be more than the queue's limit, and do not shut each other out.
    tensors = [f"y{at}" for at in range(12)]
    fan = definition(*(step(five, "x", each) for each in tensors), outputs=" ".join(tensors))
    assert ok(api.run(made(api, fan), {"x": [1]})) == {each: [5] for each in tensors}
