import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from benchmarks.servers import ROOT, has_ended
from inference.errors import LoadFailed, Unavailable
from inference.system.child import call_in_child, fork_server
from inference.system.fork_server import ForkServer
from tests.support.clients import eventually

FUNCTIONS = "tests.system.child_functions"
MIB = 2**20


def call(function, seconds=60, memory=None, /, **arguments):
    return call_in_child(f"{FUNCTIONS}:{function}", arguments, seconds, memory)


def hanging(path):
    eventually(path.exists)
    return psutil.Process(int(path.read_text()))


def test_children_are_forked_from_one_process_that_has_the_libraries_and_one_thread():
    first, second = call("describe"), call("describe")
    assert first["server"] == second["server"] != os.getpid()
    assert first["pid"] != second["pid"]
    assert first["has_runtime"]
    assert first["server_threads"] == 1


def test_a_child_leaves_nothing_to_the_next_and_has_the_caller_s_environment(monkeypatch):
    call("describe", value=1)
    monkeypatch.setenv("SET_BY_THE_TEST", "later")
    found = call("describe", value="2" * MIB)
    assert (found["calls"], found["left"], found["variable"]) == (["2" * MIB], "x", "later")


def test_threads_that_call_at_once_get_their_own_answers_even_as_the_server_starts():
    fork_server.stop()
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda value: call("describe", value=value), range(24)))
    assert [each["calls"] for each in found] == [[value] for value in range(24)]
    assert len({each["server"] for each in found}) == 1


def test_a_crash_costs_only_what_that_child_had_not_yet_answered():
    server = call("describe")["server"]
    with pytest.raises(LoadFailed, match=r"crashed ONNX Runtime \(Segmentation fault"):
        call("crash", after_answer=False)
    assert call("crash", after_answer=True) == {"first": True}
    assert call("describe")["server"] == server


def test_a_refusal_overrules_an_answer_and_any_other_error_is_quoted():
    with pytest.raises(LoadFailed, match=r"^it is no good$"):
        call("refuse")
    with pytest.raises(LoadFailed, match=r"loading failed \(AttributeError.*absent"):
        call("absent")


def test_a_child_is_gone_once_its_time_is_up(tmp_path):
    server = psutil.Process(call("describe")["server"])
    with pytest.raises(LoadFailed, match=r"more than 0\.2 seconds"):
        call("hang", 0.2, pid_file=str(tmp_path / "pid"))
    assert not server.children()


def test_memory_is_limited_and_is_measured_as_in_a_fresh_process():
    with pytest.raises(LoadFailed, match="needed more than 150"):
        call("allocate", 60, 150 * MIB, size=200 * MIB, seconds=600)
    assert 20 * MIB <= call("allocate", 60, 150 * MIB, size=20 * MIB)["grown"] < 24 * MIB


def test_a_child_that_hangs_holds_up_no_other_and_shares_no_descriptor_with_it(tmp_path):
    alone = call("describe")
    with ThreadPoolExecutor() as pool:
        hung = pool.submit(call, "hang", pid_file=str(tmp_path / "pid"))
        child = hanging(tmp_path / "pid")
        beside = call("describe")
        child.kill()
        with pytest.raises(LoadFailed, match="Killed"):
            hung.result()
    assert beside["descriptors"] == alone["descriptors"]


def test_a_server_that_is_killed_takes_its_children_blames_no_model_and_is_replaced(tmp_path):
    with ThreadPoolExecutor() as pool:
        hung = pool.submit(call, "hang", pid_file=str(tmp_path / "pid"))
        child = hanging(tmp_path / "pid")
        (server := child.parent()).kill()
        with pytest.raises(Unavailable, match="try again"):
            hung.result()
    assert has_ended(child)
    assert call("describe")["server"] != server.pid


def test_the_server_and_its_children_end_with_a_caller_that_is_killed(tmp_path):
    code = "from inference.system.child import call_in_child; "
    code += f"call_in_child('{FUNCTIONS}:hang', {{'pid_file': '{tmp_path}/pid'}}, 600)"
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT) as caller:
        try:
            child = hanging(tmp_path / "pid")
            family = [child, child.parent()]
        finally:
            caller.kill()
    eventually(lambda: all(map(has_ended, family)))


def printed_by_child(server, path):
    with path.open("w+") as file:
        child = server.fork([file.fileno()] * 3)
        assert child.wait(60) == 0
        child.kill()
    return path.read_text().split()


def test_an_idle_server_ends_and_the_next_call_starts_another(tmp_path):
    server = ForkServer(f"{FUNCTIONS}:print_parent", "json", idle_seconds=0.2)
    first, _ = printed_by_child(server, tmp_path / "out")
    eventually(lambda: not psutil.pid_exists(int(first)))
    second, _ = printed_by_child(server, tmp_path / "out")
    server.stop()
    assert first != second
    assert not psutil.pid_exists(int(second))


def test_a_library_that_starts_a_thread_is_not_kept_in_the_server(tmp_path):
    server = ForkServer(f"{FUNCTIONS}:print_parent", "tests.system.starts_a_thread")
    _, is_imported = printed_by_child(server, tmp_path / "out")
    server.stop()
    assert is_imported == "False"
