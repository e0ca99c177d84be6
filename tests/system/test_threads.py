import threading

from inference.system.threads import Threads
from tests.support.clients import eventually


def test_each_caller_may_have_as_many_threads_as_it_leaves_free():
    threads, release = Threads(16), threading.Event()
    taken = [sum(threads.submit(release.wait, owner) for _ in range(20)) for owner in "abc"]
    release.set()
    assert taken == [8, 4, 2]
    eventually(lambda: threads.submit(lambda: None, "a"))
