"""The `ortsite` command. Anything but its own subcommands goes to Django."""

import os
import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import django
from django.core.management import execute_from_command_line, get_commands
from django.db import DatabaseError

from inference import VERSION
from inference.errors import ServerError
from inference.tasks.table import ADAPTERS
from inference.wording import quote, suggestion
from ortsite import flags
from ortsite.owner import become_owner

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
        return own

    serve = command("serve", "run the server", flags.LOADING, flags.SERVING)
    serve.add_argument(
        "files", nargs="*", type=Path, metavar="FILE.onnx", help="served under its stem"
    )
    serve.add_argument("--example", action="store_true", help="also serve a small example model")

    add = command("add", "store a model and serve it", flags.LOADING, (flags.CONVERTER_DIR,))
    add.add_argument("name", metavar="NAME")
    add.add_argument("version", metavar="VERSION")
    add.add_argument(
        "source",
        metavar="PATH",
        help="an .onnx file, a folder, a zip, a tar, or hf:OWNER/REPO[@REVISION][:FILE]",
    )
    for name, task in ADAPTERS.items():
        keys = ", ".join(task.stated.fields)
        add.add_argument(f"--{name}", metavar="JSON", help=f"settings for {task.kind}: {keys}")
    add.add_argument("--preset", metavar="P", help="(default: auto, or the one that it has)")
    add.add_argument(
        "--replace", action="store_true", help="let a label that was added here take other content"
    )
    add.add_argument(
        "--install-converter",
        action="store_true",
        help="if a repository must be converted, install PyTorch for that without asking",
    )

    key = command("key", "create an API key and print it, or change one", (flags.DATA_DIR,))
    key.add_argument("name", metavar="NAME")
    key.add_argument(
        "--update", action="store_true", help="change the key that has this name or prefix"
    )
    key.add_argument(
        "--scope", choices=("read", "infer", "upload", "manage"), default=SUPPRESS,
        help="(default: infer)",
    )  # fmt: skip
    key.add_argument(
        "--model", dest="models", nargs="+", action="extend", default=SUPPRESS, metavar="M",
        help="only for these",
    )  # fmt: skip
    for flag, meaning in (
        ("--requests-per-minute", "in any 60 seconds"),
        ("--max-concurrent", "under way at once"),
    ):
        key.add_argument(
            flag, type=_limit, default=SUPPRESS, metavar="N",
            help=f"the most inferences {meaning} on each host, or `none`",
        )  # fmt: skip

    command("doctor", "say which devices work, and why one does not", flags.LOADING)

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
        type=flags.seconds,
        default=2,
        metavar="S",
        help="for timing each trial (default: 2)",
    )
    tune.add_argument(
        "--concurrency",
        type=flags.whole(1, 1024),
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
        help="a changed model that is further from the original cannot win (default: 0.97)",
    )  # fmt: skip
    return parser, list(commands.choices)


def _limit(text: str) -> int | None:
    if text == "none":
        return None
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"expected a whole number from 1 up, or `none`, got {quote(text)}")
    return int(text)


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "ortsite.settings"
    parser, commands = build_parser()
    if len(sys.argv) > 1 and sys.argv[1] not in commands and not sys.argv[1].startswith("-"):
        _run_django_command(commands)
        return
    arguments = parser.parse_args()
    flags.export(arguments)
    become_owner(flags.DATA_DIR.value(), is_server=arguments.command == "serve")
    if arguments.command == "serve":
        _open_log_files()
    else:
        os.environ.pop(flags.FLAGS["log_file"].variable, None)
        os.environ.setdefault(flags.FLAGS["log_level"].variable, "warn")
    django.setup()
    with _failures_explained():
        import_module(f"ortsite.commands.{arguments.command}").run(arguments)


@contextmanager
def _failures_explained() -> Iterator[None]:
    try:
        yield
    except ServerError as error:
        raise SystemExit(f"ortsite: {error}") from None
    except DatabaseError as error:
        raise SystemExit(f"ortsite: cannot use the database: {error}") from None
    except OSError as error:
        raise SystemExit(f"ortsite: {error}") from None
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
    django.setup()
    if rest[0] not in (*get_commands(), "help"):
        raise SystemExit(
            f"ortsite: there is no command {quote(rest[0])}; {suggestion(rest[0], ours)}"
        )
    with _failures_explained():
        import_module("inference.catalogue.snapshot").check_database()
    execute_from_command_line(["ortsite", *rest])
    if rest == ["migrate"]:  # This is how it is upgraded under another WSGI server.
        with _failures_explained():
            import_module("inference.catalogue.snapshot").publish()
            import_module("inference.operations.upgrade").recheck_versions()
