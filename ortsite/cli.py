"""The `ortsite` command. Anything but its own subcommands goes to Django."""

import atexit
import gc
import json
import os
import shutil
import sys
import tempfile
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

from inference import VERSION
from inference.errors import ServerError
from inference.wording import quote, suggestion
from ortsite import flags
from ortsite.client.output import plain
from ortsite.flag_values import seconds, whole
from ortsite.owner import become_owner
from ortsite.registry.arguments import add_commands
from ortsite.scoring import arguments as scoring

EPILOG = """\
Django's commands work too, such as `ortsite changepassword admin`.
Every flag --some-flag is also the variable ONNX_SERVER_SOME_FLAG."""


def build_parser() -> tuple[ArgumentParser, list[str]]:
    parser = ArgumentParser(
        "ortsite",
        description="An ONNX model server.",
        epilog=EPILOG,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"ortsite {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *groups: tuple[flags.Flag, ...]) -> ArgumentParser:
        own = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        for group in groups:
            flags.add_arguments(own, group)
        if flags.REMOTE in groups:
            own.add_argument("--json", action="store_true", help="print the result as JSON")
        own.set_defaults(run=f"ortsite.commands.{name}:run")
        return own

    serve = command("serve", "run the server", flags.LOADING, flags.SERVING)
    serve.add_argument(
        "files", nargs="*", type=Path, metavar="FILE.onnx", help="served under its stem"
    )
    serve.add_argument("--example", action="store_true", help="also serve a small example model")

    add_commands(command)
    summary = "score a table or a column of texts, of any length"
    scoring.add_arguments(command("score", summary, flags.LOADING, flags.REMOTE))

    command(
        "doctor", "say which devices work, or with --model-dir, which models would", flags.LOADING
    )

    backup = command(
        "backup", "write the database and the model files to one tar", (flags.DATA_DIR, flags.STORE)
    )
    backup.add_argument("file", type=Path, metavar="FILE.tar")
    restore = command("restore", "read a backup into an empty database", flags.LOADING)
    restore.add_argument("file", type=Path, metavar="FILE.tar")

    tune = command("tune", "find faster settings for a version, on your own inputs", flags.LOADING)
    tune.add_argument("name", metavar="NAME")
    tune.add_argument("version", metavar="VERSION")
    tune.add_argument(
        "--inputs", nargs="+", type=Path, default=[], metavar="FILE",
        help="typical request bodies, photos, .txt or .jsonl files, or folders of them "
        "(default: the model's examples)",
    )  # fmt: skip
    tune.add_argument(
        "--examples", action="store_true", help="use the model's examples besides --inputs"
    )
    tune.add_argument(
        "--seconds",
        type=seconds,
        default=2,
        metavar="S",
        help="for timing each trial (default: 2)",
    )
    tune.add_argument(
        "--concurrency",
        type=whole(1, 1024),
        default=16,
        metavar="N",
        help="callers at once (default: 16)",
    )
    tune.add_argument(
        "--save-preset", metavar="P", help="save the winner's settings as this preset"
    )
    tune.add_argument(
        "--save-version",
        metavar="V",
        help="let a fused or int8 model win, and save it as this version",
    )
    tune.add_argument(
        "--min-cosine", type=float, default=0.97, metavar="C",
        help="the lowest cosine, and share of equal top classes, that can win (default: 0.97)",
    )  # fmt: skip
    return parser, list(commands.choices)


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "ortsite.settings"
    parser, commands = build_parser()
    if len(sys.argv) > 1 and sys.argv[1] not in commands and not sys.argv[1].startswith("-"):
        _run_django_command(commands)
        return
    arguments = parser.parse_args()
    if "url" in arguments:
        flags.choose_server(arguments)
    flags.export(arguments)
    if arguments.command == "doctor" and arguments.model_dir:
        scratch = tempfile.mkdtemp(prefix="ortsite-")
        atexit.register(shutil.rmtree, scratch, ignore_errors=True)
        flags.use_scratch_data(scratch)
    is_local = not getattr(arguments, "url", None)
    if is_local:
        become_owner(flags.DATA_DIR.value(), is_server=arguments.command == "serve")
    if arguments.command == "serve":
        _open_log_files()
    else:
        os.environ.pop(flags.FLAGS["log_file"].variable, None)
        os.environ.setdefault(flags.FLAGS["log_level"].variable, "warn")
    as_json = getattr(arguments, "json", False)
    with _failures_explained(as_json), _django() if is_local else nullcontext():
        resolve_name(arguments.run)(arguments)


@contextmanager
def _django() -> Iterator[None]:
    """Django is imported only here, so that a command for another machine starts without it."""
    import django
    from django.db import DatabaseError

    gc.disable()  # Imports make no garbage, and looking for it takes a quarter of their time.
    django.setup()
    gc.enable()
    try:
        yield
    except DatabaseError as error:
        raise ServerError(f"cannot use the database: {error}") from None


@contextmanager
def _failures_explained(as_json: bool = False) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # Whatever read the output, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(141) from None
    except (ServerError, OSError) as error:
        failure = error if isinstance(error, ServerError) else ServerError(str(error))
        if as_json:
            print(json.dumps(failure.as_json()))
        raise SystemExit("\n".join(map(plain, f"ortsite: {error}".split("\n")))) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None


def _open_log_files() -> None:
    for flag in (flags.FLAGS["log_file"], flags.FLAGS["access_log_file"]):
        if (name := flag.value()) and name != "-":
            try:
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                Path(name).open("a").close()
            except OSError as error:
                raise SystemExit(f"ortsite: cannot write --{flag.name}: {error}") from None


def _run_django_command(ours: list[str]) -> None:
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    flags.add_arguments(parser, (flags.DATA_DIR,))
    arguments, rest = parser.parse_known_args()
    flags.export(arguments)
    become_owner(flags.DATA_DIR.value(), is_server=False)
    with _failures_explained(), _django():
        from django.core.management import execute_from_command_line, get_commands

        if rest[0] not in (*get_commands(), "help"):
            raise SystemExit(
                f"ortsite: there is no command {quote(rest[0])}; {suggestion(rest[0], ours)}"
            )
        import_module("inference.catalogue.snapshot").check_database()
    execute_from_command_line(["ortsite", *rest])
    if rest == ["migrate"]:  # This is how it is upgraded under another WSGI server.
        with _failures_explained(), _django():
            import_module("inference.catalogue.snapshot").publish()
            import_module("inference.operations.sessions.upgrade").recheck_versions()
