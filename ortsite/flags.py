"""The one table of flags. Each `--some-flag` is also the variable ONNX_SERVER_SOME_FLAG."""

import os
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import platformdirs

from inference.wording import nearest
from ortsite.flag_values import (
    api_key,
    bucket_url,
    group_names,
    issuer_url,
    networks,
    one_of,
    path,
    port,
    seconds,
    server_url,
    size,
    url_path,
    whole,
    words,
)

PREFIX = "ONNX_SERVER_"
PRIORITY = f"{PREFIX}CONFIG_PRIORITY"
OIDC_SECRET = f"{PREFIX}OIDC_CLIENT_SECRET"
WITHOUT_FLAGS = (PRIORITY, OIDC_SECRET, f"{PREFIX}ADMIN_PASSWORD", f"{PREFIX}SECRET_KEY")
# Kubernetes sets these for a Service whose name begins with onnx-server. Its PORT is an address.
SERVICE_VARIABLE = re.compile(
    r"\w+_(SERVICE_(HOST|PORT\w*)=.*|PORT_\d+_(TCP|UDP|SCTP)\w*=.*|PORT=(tcp|udp|sctp)://.*)"
)


@dataclass(frozen=True)
class Flag:
    name: str
    parse: Callable[[str], Any]
    default: str | None
    help: str

    @property
    def key(self) -> str:
        return self.name.replace("-", "_")

    @property
    def variable(self) -> str:
        return PREFIX + self.key.upper()

    def value(self) -> Any:
        text = os.environ.get(self.variable, "").strip() or self.default
        try:
            return None if text is None else self.parse(text)
        except ValueError as error:
            raise SystemExit(
                f"ortsite: --{self.name} ({self.variable}): {error}, got {text!r}"
            ) from None


DATA_DIR = Flag(
    "data-dir",
    path,
    platformdirs.user_data_dir("ortsite"),
    "holds SQLite, model files and the secret key",
)
STORE = Flag("store", bucket_url, None, "s3://BUCKET/FOLDER, in which several hosts share models")
# These bear on loading a model, and so on every command that does.
LOADING = (
    DATA_DIR,
    STORE,
    Flag(
        "model-dir",
        path,
        "models",
        "the model folder: NAME/VERSION/model.onnx or NAME/VERSION.onnx",
    ),
    Flag(
        "extension-dir", path, None, "the folder of the custom-op libraries that requests may load"
    ),
    Flag("model-upload-dir", path, None, "where uploads are spooled (default: in the data folder)"),
    Flag("model-upload-limit", size, "16GiB", "the largest model, packed or unpacked"),
    Flag("memory-budget", size, None, "for loaded models, in all (default: 60%% of usable memory)"),
    Flag("load-timeout", seconds, "600", "seconds that loading a model may take"),
    Flag(
        "log-level",
        one_of("debug", "info", "warn", "error", "fatal"),
        "info",
        "debug, info, warn, error or fatal",
    ),
)
SERVING = (
    Flag("bind", str, "127.0.0.1", "the address to listen on"),
    Flag("http-port", port, None, "(default: 8000, or off if --https-port is given)"),
    Flag("https-port", port, None, "needs --https-cert and --https-key"),
    Flag("https-cert", path, None, "the certificate chain, as PEM"),
    Flag("https-key", path, None, "the private key, as PEM"),
    Flag("tcp-port", port, None, "for onnxruntime-server's TCP protocol"),
    Flag("grpc-port", port, None, "for the Open Inference Protocol over gRPC (default: off)"),
    Flag(
        "grpc-tls",
        one_of("true", "false"),
        None,
        "whether gRPC is encrypted (default: true if --https-cert is given)",
    ),
    Flag(
        "anonymous",
        one_of("none", "infer", "manage"),
        "none",
        "what a caller with no key may do: none, infer or manage",
    ),
    Flag("allowed-hosts", words, "", "host names to answer to besides loopback, or *"),
    Flag(
        "trusted-proxy",
        networks,
        "127.0.0.1,::1",
        "addresses or networks whose X-Forwarded-* headers count",
    ),
    Flag(
        "processes",
        whole(1, 128),
        None,
        "worker processes (default: one a CPU, up to 16)",
    ),
    Flag("workers", whole(1, 4096), None, "a cap on model runs at once, in all (default: none)"),
    Flag("gpu-threads", whole(1, 16), "2", "runs at once on a GPU; each more takes its own memory"),
    Flag("request-timeout", seconds, "55", "seconds that an inference may take, queueing included"),
    Flag("request-payload-limit", size, "128MiB", "the largest request body, other than a model"),
    Flag(
        "request-memory-limit",
        size,
        None,
        "for one worker's bodies, tensors and replies (default: 8 payload limits, 256MiB or more)",
    ),
    Flag("image-pixel-limit", whole(1, 2**31), "64000000", "the most pixels in one image"),
    Flag(
        "queue-limit", whole(1, 400), "256", "requests that one model may have waiting in a worker"
    ),
    Flag(
        "run-memory-limit",
        size,
        None,
        "for one worker's runs and replies (default: a share of the memory)",
    ),
    Flag(
        "https-only", one_of("true", "false"), "false", "true sends the admin's visitors to HTTPS"
    ),
    Flag("oidc-issuer", issuer_url, None, "turns single sign-on on, with this OpenID provider"),
    Flag("oidc-client-id", str, None, f"ortsite's id there; its secret is {OIDC_SECRET}"),
    Flag("oidc-viewers", group_names, "", "the provider's groups whose members are viewers"),
    Flag("oidc-publishers", group_names, "", "likewise for publishers"),
    Flag("oidc-administrators", group_names, "", "likewise for administrators"),
    Flag("oidc-groups-claim", str, "groups", "the claim that lists a person's groups"),
    Flag("oidc-scopes", words, "openid profile email", "what to ask the provider for"),
    Flag("oidc-login-hours", whole(1, 336), "8", "how long a login through the provider lasts"),
    Flag("prepare-model", str, "", 'sessions to create at start: "a:1 b:v2(cuda=0)", or "*"'),
    Flag(
        "repository-poll-secs",
        seconds,
        None,
        "serve the whole model folder, and look for changes this often (default: off)",
    ),
    Flag("swagger-url-path", url_path, "/api/docs", "where Swagger UI is"),
    Flag("log-file", path, None, "(default: standard error)"),
    Flag("access-log-file", str, None, "a line a request; - is standard output (default: off)"),
)
CONVERTER_DIR = Flag(
    "converter-dir", path, None, "holds the converter and its exports (default: in the data folder)"
)
URL = Flag("url", server_url, None, "act on the server at this address, and on no data folder")
API_KEY = Flag("api-key", api_key, None, "for --url; others on this machine can see a flag")
# These are not in FLAGS, as they are no settings of a server, and go to no child process.
REMOTE = (URL, API_KEY)
FLAGS = {flag.key: flag for flag in (*LOADING, *SERVING, CONVERTER_DIR)}


def add_arguments(parser: ArgumentParser, flags: tuple[Flag, ...]) -> None:
    for flag in flags:
        default = f" (default: {flag.default})" if flag.default else ""
        parser.add_argument(f"--{flag.name}", metavar="X", help=flag.help + default)


def choose_server(arguments: Namespace) -> None:
    """Sets `url` and `api_key` from their flags or variables. With no `url`, a command is local."""
    if arguments.url is not None and getattr(arguments, "data_dir", None) is not None:
        raise SystemExit("ortsite: give either --url or --data-dir")
    if getattr(arguments, "data_dir", None) is not None:  # This is said of this very command.
        for flag in REMOTE:
            os.environ.pop(flag.variable, None)
    has_key_flag = arguments.api_key is not None
    for flag in REMOTE:
        setattr(arguments, flag.key, _take(flag, getattr(arguments, flag.key)))
    if arguments.url:
        for flag in LOADING:
            if getattr(arguments, flag.key, None) is not None and flag.key != "log_level":
                _warn(f"--{flag.name} is ignored, as the server at --url has its own")
    elif has_key_flag:
        raise SystemExit(f"ortsite: --api-key needs --url, or {URL.variable}")
    elif arguments.api_key:
        _warn(f"{API_KEY.variable} is ignored without --url, so this acts on the local data folder")


def _take(flag: Flag, given: str | None) -> Any:
    """An empty flag is refused, as it comes from a script's unset variable. No value is quoted."""
    held = os.environ.pop(flag.variable, "").strip() or None
    if held and given not in (None, held) and _variables_win():
        _warn(f"--{flag.name} is ignored, as {flag.variable} is set and {PRIORITY} is env")
        given = None
    text = held if given is None else given.strip()
    try:
        return None if text is None else flag.parse(text)
    except ValueError as error:
        raise SystemExit(f"ortsite: --{flag.name} ({flag.variable}): {error}") from None


def _variables_win() -> bool:
    return os.environ.get(PRIORITY, "").lower() == "env"


def export(arguments: Namespace) -> None:
    """Puts the flags in the environment, which the settings and every child process read."""
    variables_win = _variables_win()
    for flag in FLAGS.values():
        given = getattr(arguments, flag.key, None)
        held = os.environ.get(flag.variable)
        if given is not None and not (variables_win and held):
            os.environ[flag.variable] = given
        elif given not in (None, held):
            _warn(f"--{flag.name} is ignored, as {flag.variable} is set and {PRIORITY} is env")
        flag.value()
    _warn_of_unknown_variables()
    if hasattr(arguments, "https_port"):
        _warn_of_idle_flags()


def use_scratch_data(folder: str) -> None:
    """Keeps this command away from the user's data folder, database and store."""
    os.environ[DATA_DIR.variable] = folder
    for name in ("DATABASE_URL", STORE.variable, FLAGS["model_upload_dir"].variable):
        os.environ.pop(name, None)


def has_grpc_tls() -> bool:
    has_files = FLAGS["https_cert"].value() or FLAGS["https_key"].value()
    chosen = FLAGS["grpc_tls"].value() or ("true" if has_files else "false")
    return FLAGS["grpc_port"].value() is not None and chosen == "true"


def _warn_of_idle_flags() -> None:
    if FLAGS["https_port"].value() is None and not has_grpc_tls():
        for flag in (FLAGS["https_cert"], FLAGS["https_key"]):
            if flag.value():
                _warn(f"--{flag.name} is ignored without --https-port")
    if FLAGS["grpc_port"].value() is None and FLAGS["grpc_tls"].value():
        _warn("--grpc-tls is ignored without --grpc-port")


def _warn_of_unknown_variables() -> None:
    known = [*WITHOUT_FLAGS, *(flag.variable for flag in FLAGS.values())]
    for name, value in sorted(os.environ.items()):
        is_unknown = name.startswith(PREFIX) and name not in known
        if name == API_KEY.variable:
            _warn(f"{name} is ignored: it is for --url, and gives no server a key (`ortsite key`)")
        elif name == URL.variable:
            _warn(f"{name} is ignored, as this command acts only on this host")
        elif is_unknown and not SERVICE_VARIABLE.fullmatch(f"{name}={value}"):
            near = nearest(name.removeprefix(PREFIX), (each.removeprefix(PREFIX) for each in known))
            hint = f"; did you mean {PREFIX}{near}?" if near else ""
            _warn(f"{name} is ignored, as there is no such setting{hint}")
    if os.environ.get(PRIORITY, "").lower() not in ("", "env", "cmd"):
        _warn(f"{PRIORITY} is ignored, as it is neither env nor cmd")


def _warn(text: str) -> None:
    """The log is not set up yet, as its settings are among these."""
    print(f"ortsite: warning: {text}", file=sys.stderr)
