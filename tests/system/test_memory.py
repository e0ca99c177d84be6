"""How callers share the memory for requests."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import strategies as st

from inference.system.memory import Holding, MemoryAccount, NoRoom
from tests.support.properties import for_all

MIB = 2**20


@pytest.fixture
def account():
    return MemoryAccount(256 * MIB)


def fill(account, owner, size=MIB):
    taken = []
    with suppress(NoRoom):
        while True:
            (holding := Holding(account, owner)).hold(size)
            taken.append(holding)
    return taken


def test_each_caller_may_hold_as_much_as_it_leaves_free(account):
    assert [len(fill(account, owner)) for owner in "abcd"] == [128, 64, 32, 16]


def test_a_caller_s_only_request_may_pass_its_share_but_leaves_room(account):
    Holding(account, "a").hold(192 * MIB)
    assert (fill(account, "a"), len(fill(account, "b"))) == ([], 32)


def test_one_request_at_a_time_may_be_larger_than_the_account(account):
    first, second = Holding(account, "a"), Holding(account, "b")
    first.hold(300 * MIB)
    with pytest.raises(NoRoom, match="--request-memory-limit"):
        second.hold(300 * MIB)
    first.hold(0)
    second.hold(300 * MIB)
    assert len(fill(account, "c")) == 128


def test_work_waits_for_earlier_work_and_a_slight_caller_does_not(account):
    first, second, slight = (Holding(account, owner) for owner in "abc")
    first.work(192 * MIB)
    Holding(account, "d").work(64 * MIB)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(second.work, 100 * MIB)
        slight.hold(MIB // 2)
        slight.work(MIB)
        with pytest.raises(TimeoutError):
            waiting.result(0.05)
        first.hold(MIB)
        waiting.result(15)
    assert second.working == 100 * MIB


def test_work_that_nothing_will_make_room_for_is_refused(account):
    fill(account, "a")
    with pytest.raises(NoRoom):
        Holding(account, "b").work(150 * MIB)


@for_all(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 300))))
def test_the_sums_follow_the_holdings_and_stay_within_the_limit(steps):
    account = MemoryAccount(256 * MIB)
    holdings = [Holding(account, "abc"[at % 3]) for at in range(8)]
    for at, size in steps:
        with suppress(NoRoom):
            holdings[at].hold(size * MIB)
        sizes = [each.held for each in holdings]
        assert account.held <= account.limit
        assert sum(sizes) - account.held in (0, *sizes)  # One at most is kept apart.
    for each in holdings:
        each.hand_to("d")
    assert len(fill(account, "a")) == 128
