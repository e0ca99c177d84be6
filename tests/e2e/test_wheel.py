import re
import subprocess
import sys

from benchmarks.servers import ROOT, ortsite
from tests.support.clients import Api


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
                r'"(/static/[^"]+)"', browser.get("/admin/").text + browser.get("/api/docs").text
            )
            assert {"/static/admin/css/base.css", "/static/ortsite/admin.css"} < set(links)
            assert {browser.get(link).status_code for link in links} == {200}
    assert (tmp_path / "data" / "db.sqlite3").exists()
