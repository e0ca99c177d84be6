"""What some tests need of the machine. ORTSITE_TEST_REQUIRE names those that may not be skipped."""

import os

import pytest

from benchmarks.servers import find_program


def is_required(name):
    return name in os.environ.get("ORTSITE_TEST_REQUIRE", "").split(",")


def lacking(name, reason):
    (pytest.fail if is_required(name) else pytest.skip)(reason)


def program(name):
    return find_program(name) or lacking(name, f"{name} is not installed (apt-get install {name})")


def minilm():
    from benchmarks import models

    try:
        return models.minilm()
    except Exception as error:
        return lacking("hub", f"all-MiniLM-L6-v2 cannot be downloaded: {error!r}")
