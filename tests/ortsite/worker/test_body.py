"""A body is the same bytes however it arrives and however it is read."""

from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import numpy as np
import pytest
from hypothesis import strategies as st

from inference.errors import BadRequest
from ortsite.worker.body import Body
from tests.support.properties import for_all

steps = st.lists(st.sampled_from([1, 7, 1000, 20_000, 70_000]), min_size=1, max_size=4)


def cut(data, sizes):
    at = 0
    for size in cycle(sizes):
        if at >= len(data):
            return
        yield data[at : at + size]
        at += size


@for_all(st.sampled_from([1, 300, 4000]), steps, steps, steps, st.booleans())
def test_a_thread_reads_what_the_loop_feeds(rows, chunks, packets, reads, is_chunked):
    content = b"".join(b"%9d\r" % n for n in range(rows))
    sent = content
    if is_chunked:
        sent = b"".join(
            b"%x\r\n%s\r\n" % (len(each), each) for each in [*cut(content, chunks), b""]
        )
    body, rest = Body(None if is_chunked else len(content)), b""
    body.on_hunger = lambda: None
    with ThreadPoolExecutor(1) as pool:
        sizes = cycle(reads)
        read = pool.submit(lambda: b"".join(iter(lambda: body.read(next(sizes)), b"")))
        for packet in cut(sent + b"NEXT", packets):
            rest += packet if body.is_whole else body.feed(packet)
        assert (read.result(20), rest, body.unread) == (content, b"NEXT", 0)


@for_all(st.integers(0, 40), st.sampled_from([1, 4000, 20_000]), steps)
def test_a_gathered_body_s_last_tensor_is_aligned_where_it_lies(start, count, packets):
    content = b"h" * start + np.arange(count, dtype=np.float64).tobytes()
    body = Body(len(content))
    for packet in cut(content, packets):
        if room := body.room():
            room[: len(packet)] = packet
            body.filled(len(packet))
        else:
            body.feed(packet)
        assert body.size_in_memory <= 20 * body.arrived
    head, tail = body.read(start), body.read_in_place(10**6)
    assert head + tail == content
    assert not room or np.frombuffer(tail).flags.aligned


@pytest.mark.parametrize("sent", [b"x\r\n", b"1\r\nabc", b"-1\r\n", b"1;" + b"a" * 10_000])
def test_malformed_chunks_are_refused(sent):
    with pytest.raises(BadRequest, match="malformed"):
        Body(None).feed(sent)


def test_a_refused_body_keeps_nothing_and_still_finds_its_end():
    body = Body(6)
    body.feed(b"abc")
    body.refuse(BadRequest("no"))
    assert (body.feed(b"defNEXT"), body.unread) == (b"NEXT", 0)
    with pytest.raises(BadRequest, match="no"):
        body.read(1)
