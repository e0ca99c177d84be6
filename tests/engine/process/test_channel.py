import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import ml_dtypes
import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from inference.engine.process.channel import WORTH_SHARING, Channel, new_shared_file
from tests.support.properties import for_all


@contextmanager
def two_ends():
    near, far = socket.socketpair()
    there, back = new_shared_file(), new_shared_file()
    with (
        closing(Channel(near, there, back)) as one,
        closing(Channel(far, os.dup(back), os.dup(there))) as other,
    ):
        yield one, other


def carry(sender, receiver, message, copy):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(sender.send, message)
        return receiver.receive(copy)


@st.composite
def tensors(draw):
    dtype = draw(st.sampled_from([np.float32, np.int64, np.bool_, ml_dtypes.bfloat16, object]))
    shape = draw(arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=60))
    values = np.random.default_rng(draw(st.integers(0, 99))).integers(0, 100, shape)
    array = np.asarray(values.astype(str) if dtype is object else values).astype(dtype)
    return draw(st.sampled_from([array, array.T, array[::2] if shape else array]))


@for_all(st.lists(st.lists(tensors(), max_size=3), max_size=3))
def test_any_arrays_come_back_as_they_were_sent(messages):
    with two_ends() as (one, other):
        echoes = [carry(other, one, carry(one, other, each, False), True) for each in messages]
    for sent, echoed in zip(messages, echoes, strict=True):
        for before, after in zip(sent, echoed, strict=True):
            np.testing.assert_array_equal(after, before, strict=True)


def test_a_large_array_goes_through_shared_memory_and_is_aligned():
    with two_ends() as (one, other):
        one.send([np.ones(WORTH_SHARING + 1, np.uint8), np.arange(10**6)])
        assert len(other.sock.recv(10**6, socket.MSG_PEEK)) < 1000
        _, large = other.receive(copy=False)
        assert large[-1] == 10**6 - 1
        assert large.ctypes.data % 64 == 0


def test_an_end_that_has_gone_is_an_error():
    with two_ends() as (one, other):
        one.sock.sendall(b"half")
        one.sock.close()
        with pytest.raises(ConnectionError):
            other.receive(copy=True)
