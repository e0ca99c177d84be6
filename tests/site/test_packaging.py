import re
import subprocess
import sys
import tomllib
from importlib.metadata import requires

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchmarks.servers import ROOT, ortsite
from tests.support.clients import Api, command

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


def test_the_migrations_match_the_models(tmp_path):
    assert (
        "No changes"
        in command("makemigrations", "--check", "--dry-run", "--data-dir", tmp_path).stdout
    )


def test_a_wheel_works_anywhere_on_sqlite(tmp_path):
    """A new user's first run: the printed curl line answers, and the admin has styles."""
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT],
        check=True,
    )
    installed = tmp_path / "installed"
    install = ["install", "--no-deps", "--no-index", "--target", installed, *tmp_path.glob("*.whl")]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    environment = {"PYTHONPATH": str(installed)}
    where = subprocess.check_output(
        [sys.executable, "-c", "import ortsite; print(ortsite)"], env=environment, cwd=tmp_path
    )
    assert str(installed) in where.decode()

    script = [str(installed / "bin" / "ortsite")]
    with ortsite(tmp_path / "data", "--example", environment=environment, command=script) as server:
        (curl,) = re.findall(r"curl .*", server.log.read_text())
        assert subprocess.check_output(["sh", "-c", curl]) == b'{"sum_and_mean":[[4.0,1.0]]}'
        with Api(server.url, follow_redirects=True) as browser:
            links = re.findall(
                r'"(/static/[^"]+)"', browser.get("/").text + browser.get("/api/docs").text
            )
            assert {"/static/admin/css/base.css", "/static/ortsite/admin.css"} < set(links)
            assert {browser.get(link).status_code for link in links} == {200}
    assert (tmp_path / "data" / "db.sqlite3").exists()
