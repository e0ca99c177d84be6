"""gunicorn's master process. `ortsite serve` becomes this once its sockets are open."""

import logging.config
import resource
import sys
from typing import Any

from gunicorn import glogging
from gunicorn.app.base import BaseApplication
from gunicorn.config import Config

from ortsite import settings
from ortsite.flags import FLAGS
from ortsite.worker.loop import Worker
from ortsite.worker.tls import ENCRYPTED, server_context

# Threads are started only when needed. Most wait in a model's queue. One caller gets half at most.
THREADS = 1024
MOST_CONNECTIONS = 10_000
# Longer than any proxy keeps an idle connection: tritonclient does not retry on a closed one.
KEEP_ALIVE_SECONDS = 3700
HEARTBEAT_SECONDS = 120


class Logger(glogging.Logger):  # type: ignore[misc]
    """Logs as the rest of ortsite does. The access log is the application's, for all protocols."""

    def setup(self, cfg: Config) -> None:
        super().setup(cfg)
        logging.config.dictConfig(settings.LOGGING)


class Server(BaseApplication):  # type: ignore[misc]
    def __init__(self, listeners: dict[str, int]) -> None:
        self.protocols = list(listeners)
        self._descriptors = list(listeners.values())
        super().__init__(prog="ortsite")

    def load_config(self) -> None:
        files = FLAGS["https_cert"].value(), FLAGS["https_key"].value()
        self.tls = {
            protocol: server_context(*files, protocol)
            for protocol in self.protocols
            if protocol in ENCRYPTED
        }
        chosen = {
            "bind": [f"fd://{descriptor}" for descriptor in self._descriptors],
            "workers": settings.PROCESSES,
            "worker_class": Worker,
            "threads": THREADS,
            "worker_connections": _raise_file_limit(),
            "keepalive": KEEP_ALIVE_SECONDS,
            "timeout": HEARTBEAT_SECONDS,
            "graceful_timeout": int(settings.REQUEST_TIMEOUT) + 5,
            "forwarded_allow_ips": ",".join(settings.TRUSTED_PROXY),
            # By default two more count, which a proxy would pass on from its client.
            "secure_scheme_headers": {"X-FORWARDED-PROTO": "https"},
            "worker_tmp_dir": str(settings.RUN_FOLDER.root),
            "loglevel": settings.LOG_LEVEL.lower(),
            "forwarder_headers": "",
            "control_socket_disable": True,
            "proc_name": "ortsite",
            "logger_class": Logger,
        }
        for name, value in chosen.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        from ortsite.wsgi import application

        return application


def _raise_file_limit() -> int:
    """Raises the limit on open files, and returns the number of connections that it allows."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = (
        MOST_CONNECTIONS + 240
        if hard == resource.RLIM_INFINITY
        else min(hard, 2 * MOST_CONNECTIONS)
    )
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    return min(MOST_CONNECTIONS, max(soft, wanted) * 3 // 4)


def main() -> None:
    pairs = (argument.split("=") for argument in sys.argv[1:])
    Server({protocol: int(descriptor) for protocol, descriptor in pairs}).run()
