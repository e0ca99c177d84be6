"""Opens the server's ports, before anything slow is done that a taken port would waste."""

import socket

from ortsite.flags import FLAGS, has_grpc_tls
from ortsite.worker.tls import server_context

DEFAULT_HTTP_PORT = 8000
BACKLOG = 2048


def bind() -> dict[str, socket.socket]:
    """Returns a bound socket for each protocol that is on. They do not listen yet."""
    ports = {protocol: FLAGS[f"{protocol}_port"].value() for protocol in ("http", "https", "tcp")}
    if ports["https"] is not None:
        _check_certificate("--https-port")
    elif ports["http"] is None:
        ports["http"] = DEFAULT_HTTP_PORT
    if has_grpc_tls():
        _check_certificate("gRPC over TLS")
    ports["grpcs" if has_grpc_tls() else "grpc"] = FLAGS["grpc_port"].value()
    numbers = [port for port in ports.values() if port]
    if len(set(numbers)) < len(numbers):
        raise SystemExit("ortsite: each protocol needs a port of its own")
    return {protocol: _bind(protocol, port) for protocol, port in ports.items() if port is not None}


def listen(sockets: dict[str, socket.socket]) -> None:
    for protocol, sock in sockets.items():
        try:
            sock.listen(BACKLOG)
        except OSError as error:
            raise _refusal(protocol, sock.getsockname()[1], error) from None
        sock.set_inheritable(True)


def url(protocol: str, sock: socket.socket) -> str:
    host, port = sock.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"{protocol}://[{host}]:{port}" if ":" in host else f"{protocol}://{host}:{port}"


def _bind(protocol: str, port: int) -> socket.socket:
    address = FLAGS["bind"].value().strip("[]")
    try:
        sock = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        # Connections inherit this, and gunicorn would set it too late for the first ones.
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.bind((address, port))
    except OSError as error:
        raise _refusal(protocol, port, error) from None
    return sock


def _refusal(protocol: str, port: int, error: OSError) -> SystemExit:
    flag = "grpc" if protocol == "grpcs" else protocol
    where = f"{FLAGS['bind'].value()}, port {port} (--bind, --{flag}-port)"
    return SystemExit(f"ortsite: cannot listen on {where}: {error.strerror}")


def _check_certificate(needed_by: str) -> None:
    certificate, key = FLAGS["https_cert"].value(), FLAGS["https_key"].value()
    if not certificate or not key:
        raise SystemExit(f"ortsite: {needed_by} needs --https-cert and --https-key")
    try:
        server_context(certificate, key)
    except (OSError, ValueError) as error:
        raise SystemExit(
            f"ortsite: {certificate} and {key} must be a certificate and its key, as PEM: {error}"
        ) from None
