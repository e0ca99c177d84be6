import os
import subprocess
import sys

from inference.system import resources
from tests.support import models


def test_cpus_follow_the_affinity():
    code = "from inference.system.resources import usable_cpus; print(usable_cpus())"
    one = str(min(os.sched_getaffinity(0)))
    assert subprocess.check_output(["taskset", "-c", one, sys.executable, "-c", code]) == b"1\n"


def test_limits_follow_the_control_group_and_its_parents(tmp_path, monkeypatch):
    files = {
        "self": b"0::/pod/app\n",
        "pod/cpu.max": b"50000 100000",
        "pod/app/cpu.max": b"max 100000",
    }
    models.write(tmp_path, {**files, "pod/app/memory.max": b"123456789\n"})
    monkeypatch.setattr(resources, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources, "CGROUP_MEMBERSHIP", tmp_path / "self")
    assert (resources.usable_cpus(), resources.usable_memory()) == (1, 123456789)
