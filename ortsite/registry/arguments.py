"""The arguments of the registry's commands."""

import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from collections.abc import Callable

from inference.wording import quote
from ortsite import flags

# The server's own tables of these are slow to import. A test keeps the two in step.
ADAPTERS = ("rerank", "classes", "entities", "text", "detection", "image", "table")
CHECKS = ("signature", "examples", "embeddings", "pipelines")
SCOPES = ("read", "infer", "upload", "manage")
STORED = (flags.DATA_DIR, flags.STORE)


def add_commands(command: Callable[..., ArgumentParser]) -> None:
    def own(
        usage: str, run: str, summary: str, local: tuple[flags.Flag, ...] = STORED
    ) -> ArgumentParser:
        """`usage` is the command's name and its positional arguments, as in `list [NAME]`."""
        name, *positional = usage.split()
        parser = command(name, summary, local, flags.REMOTE)
        parser.set_defaults(run=f"{__package__}.{run}")
        for word in positional:
            bare = word.strip("[]")
            parser.add_argument(bare.lower(), metavar=bare, nargs=None if bare == word else "?")
        return parser

    converting = (*flags.LOADING, flags.CONVERTER_DIR)
    _add(own("add NAME VERSION", "versions:add", "store a model and serve it", converting))
    _list(own("list [NAME] [VERSION]", "lists:show", "list models, or list or search versions"))
    annotate = own(
        "annotate NAME VERSION", "versions:annotate", "set a version's description, tags or metrics"
    )
    _notes(annotate)
    for kind in ("tag", "metric"):
        _many(annotate, f"--remove-{kind}", "NAME", f"remove this {kind}")

    compare = own(
        "compare NAME VERSION", "releases:compare", "compare a version with another", flags.LOADING
    )
    compare.add_argument("--against", metavar="VERSION", help="(default: the model's default)")
    promote = own(
        "promote NAME VERSION",
        "releases:promote",
        "point an alias at a version, if it passes the checks",
        flags.LOADING,
    )
    _alias(promote)
    promote.add_argument(
        "--override", action="append", default=[], choices=CHECKS, help="go past this check"
    )
    promote.add_argument("--dry-run", action="store_true", help="run the checks, and move nothing")
    _alias(own("rollback NAME", "releases:roll_back", "move an alias back to where it was"))

    own("pull NAME VERSION DIR", "pulling:pull", "write a version's files to a new folder")
    remove = own("remove NAME [VERSION]", "versions:remove", "delete a version, or a model")
    remove.add_argument(
        "--force", action="store_true",
        help="even a version that a rollback needs, or a model with all that it holds",
    )  # fmt: skip
    _key(own("key [NAME]", "keys:run", "create, change, revoke or list API keys"))
    changes = own("changes [NAME]", "lists:changes", "show who changed what, the newest first")
    changes.add_argument("--action", metavar="A", help="such as 'move alias'")
    changes.add_argument("--actor", metavar="TEXT", help="a part of the actor's name")
    changes.add_argument("--since", metavar="TIME", help="such as 2030-01-31T12:00:00Z")
    changes.add_argument("--limit", type=_limit, default=20, metavar="N", help="(default: 20)")


def _add(add: ArgumentParser) -> None:
    add.add_argument(
        "source",
        metavar="PATH",
        help="an .onnx file, a folder, a zip, a tar, or hf:OWNER/REPO[@REVISION][:FILE]",
    )
    for name in ADAPTERS:
        add.add_argument(f"--{name}", metavar="JSON", help=_adapter_help(name))
    add.add_argument("--preset", metavar="P", help="(default: auto, or the one that it has)")
    add.add_argument(
        "--replace", action="store_true", help="let a label that was added here take other content"
    )
    add.add_argument(
        "--install-converter",
        action="store_true",
        help="if a repository must be converted, install PyTorch for that without asking",
    )
    _notes(add)


def _adapter_help(name: str) -> str | None:
    if sys.argv[1:2] != ["add"] or {"-h", "--help"}.isdisjoint(sys.argv):
        return None
    from inference.tasks.table import ADAPTERS  # This imports numpy, so only for the help.

    return f"settings for {ADAPTERS[name].kind}: {', '.join(ADAPTERS[name].stated.fields)}"


def _many(parser: ArgumentParser, flag: str, metavar: str, meaning: str) -> None:
    meaning += "; may be repeated"
    parser.add_argument(flag, action="append", default=[], metavar=metavar, help=meaning)


def _notes(parser: ArgumentParser) -> None:
    parser.add_argument("--description", metavar="TEXT", help="what this version is")
    _many(parser, "--tag", "NAME=VALUE", "such as commit=4f2a91c")
    _many(parser, "--metric", "NAME=NUMBER", "such as auc=0.93")


def _list(parser: ArgumentParser) -> None:
    parser.add_argument("--search", metavar="WORDS", help="in a name, a description or a tag")
    _many(parser, "--tag", "NAME[=VALUE]", "only versions with this tag")
    _many(parser, "--metric", "CONDITION", "such as 'auc>=0.9'")
    parser.add_argument(
        "--order", metavar="O", help="oldest (the default), newest, highest:METRIC or lowest:METRIC"
    )
    parser.add_argument("--limit", type=_limit, metavar="N", help="only the first N")


def _alias(parser: ArgumentParser) -> None:
    parser.add_argument("--alias", default="production", metavar="A", help="(default: production)")
    parser.add_argument("--if-version", metavar="V", help="only if the alias is still at V")


def _key(key: ArgumentParser) -> None:
    action = key.add_mutually_exclusive_group()
    for flag, meaning in (
        ("--update", "change the key that has this name or prefix"),
        ("--revoke", "revoke the key that has this name or prefix"),
        ("--list", "list the keys that are not revoked"),
    ):
        action.add_argument(flag, action="store_true", help=meaning)
    key.add_argument("--scope", choices=SCOPES, default=SUPPRESS, help="(default: infer)")
    key.add_argument(
        "--model", dest="models", nargs="+", action="extend", default=SUPPRESS, metavar="M",
        help="only for these",
    )  # fmt: skip
    key.add_argument(
        "--expires-at", type=lambda text: None if text == "none" else text, default=SUPPRESS,
        metavar="TIME", help="such as 2030-01-31T12:00:00Z, or `none`",
    )  # fmt: skip
    for flag, meaning in (
        ("--requests-per-minute", "in any 60 seconds"),
        ("--max-concurrent", "under way at once"),
    ):
        key.add_argument(
            flag, type=_limit, default=SUPPRESS, metavar="N",
            help=f"the most inferences {meaning} on each host, or `none`",
        )  # fmt: skip


def _limit(text: str) -> int | None:
    if text == "none":
        return None
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"expected a whole number from 1 up, or `none`, got {quote(text)}")
    return int(text)
