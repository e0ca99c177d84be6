"""Starts and stops the servers that are measured. The tests use the same ones."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
ORTSITE = (sys.executable, str(ROOT / "manage.py"))
START_SECONDS = 120


def find_program(name: str) -> str | None:
    """`.ci/run` installs some in `.tools`, and pip some beside Python."""
    others = f"/usr/sbin:{ROOT}/.tools/bin:{Path(sys.executable).parent}"
    return shutil.which(name) or shutil.which(name, path=others)


def free_port() -> int:
    with socket.socket() as sock:
        sock.bind(("127.0.0.1", 0))
        return int(sock.getsockname()[1])


def clean_environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    ours = ("ONNX_SERVER_", "DATABASE_URL", "DJANGO_", "ORTSITE_FOUND_", "OTEL_")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)} | dict(
        extra or {}
    )


def has_ended(process: psutil.Process) -> bool:
    """A process may be reaped at any moment, even just after it has been listed."""
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@contextmanager
def running(
    command: Sequence[str], log: Path, environment: Mapping[str, str], cwd: Path = ROOT
) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=environment, cwd=cwd)
    try:
        yield process
    finally:
        family: list[psutil.Process] = []
        with suppress(psutil.Error):
            family = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
        process.kill()
        process.wait()
        for member in family:
            with suppress(psutil.Error):
                member.kill()


def wait_for_port(port: int, process: subprocess.Popen[bytes], log: Path) -> None:
    ends = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < ends:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), START_SECONDS):
            return
        time.sleep(0.05)
    raise RuntimeError(f"the server did not start:\n{log.read_text()}")


@dataclass
class Ortsite:
    process: subprocess.Popen[bytes]
    log: Path
    urls: dict[str, str]  # by protocol
    key: str  # This and the password are "" after the first run.
    password: str

    @property
    def url(self) -> str:
        return self.urls["http"]

    def port(self, protocol: str = "http") -> int:
        return int(self.urls[protocol].rpartition(":")[2])

    def workers(self) -> list[psutil.Process]:
        children = psutil.Process(self.process.pid).children()
        return [child for child in children if not has_ended(child)]


@contextmanager
def ortsite(
    data: Path,
    *arguments: str,
    environment: Mapping[str, str] | None = None,
    command: Sequence[str] = ORTSITE,
) -> Iterator[Ortsite]:
    port = [] if "--http-port" in arguments else ["--http-port", "0"]
    whole = [*command, "serve", "--data-dir", str(data), *port, *arguments]
    data.parent.mkdir(parents=True, exist_ok=True)
    log = data.with_name(f"{data.name}.log")
    with running(whole, log, clean_environment(environment), data.parent) as process:
        ends = time.monotonic() + START_SECONDS
        while "curl " not in (banner := log.read_text()):
            if process.poll() is not None or time.monotonic() > ends:
                raise RuntimeError(f"ortsite did not start:\n{log.read_text()}")
            time.sleep(0.05)
        urls = re.findall(r"listening on (.*)", banner)[0].split(", ")
        key, password = (
            "".join(re.findall(rf"{name}: +(\w*)", banner)) for name in ("API key", "Password")
        )
        yield Ortsite(process, log, {url.partition(":")[0]: url for url in urls}, key, password)


@contextmanager
def uvicorn(
    app: str, processes: int, variables: Mapping[str, str], log: Path, python: str = sys.executable
) -> Iterator[str]:
    port = free_port()
    command = [python, "-m", "uvicorn", app, "--port", str(port), "--workers", str(processes)]
    command += ["--loop", "uvloop", "--http", "httptools", "--no-access-log"]
    command += ["--timeout-worker-healthcheck", "60"]
    with running(command, log, clean_environment(variables)) as process:
        wait_for_port(port, process, log)
        yield f"http://127.0.0.1:{port}"


def self_sign(folder: Path) -> None:
    """Writes `cert.pem` and `key.pem` there."""
    subprocess.run([ROOT / "docker" / "self-sign.sh", folder], check=True, capture_output=True)


@dataclass
class Nginx:
    url: str
    tls_url: str
    certificate: Path
    grpc_ports: tuple[int, int]  # without TLS, and with it


@contextmanager
def nginx(
    *upstream_ports: int, replacing: Mapping[str, str] | None = None, grpc: int | None = None
) -> Iterator[Nginx]:
    """Runs nginx with docker/'s files, changed only in their addresses and as `replacing` says."""
    port, tls_port, grpc_ports = free_port(), free_port(), (free_port(), free_port())
    site = (ROOT / "docker" / "nginx.conf").read_text()
    if grpc:
        more = (ROOT / "docker" / "nginx-grpc.conf").read_text()
        for given, own in zip(("ortsite:8001", "8081", "8444"), (grpc, *grpc_ports), strict=True):
            more = more.replace(f" {given} ", f" 127.0.0.1:{own} ")
        site += more
    (upstream,) = re.findall(r"server ortsite:80\b.*", site)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        changes = {
            upstream: "".join(
                upstream.replace("ortsite:80", f"127.0.0.1:{each}") for each in upstream_ports
            ),
            "listen 80;": f"listen 127.0.0.1:{port};",
            "listen 443 ": f"listen 127.0.0.1:{tls_port} ",
            "/etc/nginx/tls": name,
            **(replacing or {}),
        }
        for old, new in changes.items():
            assert old in site, old
            site = site.replace(old, new)
        self_sign(folder)
        folder.chmod(0o755)  # Started by root, nginx's workers are another user.
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        spools = "".join(f"{kind}_temp_path {folder / kind};" for kind in kinds)
        (folder / "nginx.conf").write_text(
            f"daemon off; pid {folder}/pid; events {{ worker_connections 16384; }}"
            f"http {{ access_log off; {spools}\n{site} }}"
        )
        command = [str(find_program("nginx")), "-e", "stderr", "-c", str(folder / "nginx.conf")]
        with running(command, folder / "log", os.environ) as process:
            wait_for_port(port, process, folder / "log")
            urls = f"http://127.0.0.1:{port}", f"https://127.0.0.1:{tls_port}"
            yield Nginx(*urls, folder / "cert.pem", grpc_ports)
