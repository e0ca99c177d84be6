import tomllib
from importlib.metadata import requires

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchmarks.servers import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def pins(file):
    lines = (
        line for line in (ROOT / file).read_text().splitlines() if line and line[0] not in "# "
    )
    here = (each for each in map(Requirement, lines) if not each.marker or each.marker.evaluate())
    return {canonicalize_name(each.name): str(each.specifier).removeprefix("==") for each in here}


def test_the_pins_are_exactly_what_the_project_needs():
    pinned, needed = pins("requirements.txt"), set()
    pending = [(text, {""}) for text in PROJECT["dependencies"]]
    while pending:
        text, extras = pending.pop()
        wanted = Requirement(text)
        name = canonicalize_name(wanted.name)
        if not wanted.marker or any(wanted.marker.evaluate({"extra": each}) for each in extras):
            assert wanted.specifier.contains(pinned[name]), f"{text}: run `make lock`"
            needed.add(name)
            pending += [(each, {"", *wanted.extras}) for each in requires(name) or ()]
    assert needed == pinned.keys()


def test_the_tests_run_the_versions_that_users_get():
    assert pins("requirements.txt").items() <= pins("requirements-dev.txt").items()
