"""Says what to do about files that look meant for a task, and that will not have that effect."""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from pathlib import PurePosixPath

from inference.codecs.columns import TABLE
from inference.codecs.exchange import TaskSettings
from inference.schema.signature import Signature
from inference.tasks import files
from inference.tasks.files import CONFIG, LABELS, MLMODEL, TOKENIZER, place_of
from inference.tasks.image.task import IMAGE
from inference.tasks.table import TASKS
from inference.wording import LONGEST_LIST, quote, quote_all

_LIST = r"\.(?:txt|csv|tsv|json|ya?ml|pbtxt)"
LIKE_LABELS = re.compile(rf".*(?:label|categor|synset|class(?!ifi)).*{_LIST}|.*\.names|data\.yaml")
LIKE_COLUMNS = re.compile(rf".*(?:feature_?names|features|columns){_LIST}")
TOKENIZER_PART = re.compile(
    r"vocab\.(?:txt|json)|merges\.txt|(?:spiece|spm|sentencepiece\.bpe|tokenizer)\.model"
    r"|(?:tokenizer_config|special_tokens_map|added_tokens)\.json"
)
LIKE_CODE = re.compile(r".*\.(?:pkl|pickle|joblib)|.*(?:process|handler|predict).*\.py")
# These turn something on, and are read only under just this name, and in the right place.
EXPECTED = (
    LABELS,
    TOKENIZER,
    *files.PROCESSOR_FILES,
    MLMODEL,
    CONFIG,
    files.MODULES,
    "config.pbtxt",
)
# What a browser or an editor adds to the name of a file that it saves.
DECORATION = re.compile(r" ?\(\d+\)| copy|(?:\.txt)+$|\.ya?ml$")
BY_PLAIN_NAME = {DECORATION.sub("", name.lower()): name for name in EXPECTED}


def unread_files(
    entry: str, names: Collection[str], label_files: Collection[str], stored: TaskSettings
) -> dict[str, str]:
    """Returns each such file, with a reason that says what to do. It goes by their names alone."""
    places = {name: place_of(name, entry, names) for name in EXPECTED}
    read = {entry, *label_files, *places.values()}
    reasons = ((name, _why_unread(name, places, stored)) for name in names if name not in read)
    return dict(islice(((name, reason) for name, reason in reasons if reason), LONGEST_LIST))


def _why_unread(path: str, places: Mapping[str, str | None], stored: TaskSettings) -> str:
    name = PurePosixPath(path).name.lower()
    meant = BY_PLAIN_NAME.get(DECORATION.sub("", name))
    is_of_module = meant == CONFIG and "/" in path
    if meant and not places[meant] and not is_of_module:
        return f"Name it {meant}, and put it beside the model"
    if TOKENIZER_PART.fullmatch(name) and not places[TOKENIZER]:
        return (
            f"To take text, a model needs {TOKENIZER}. transformers writes that with "
            "AutoTokenizer.from_pretrained(FOLDER).save_pretrained(FOLDER)"
        )
    if LIKE_COLUMNS.fullmatch(name) and not stored.get(TABLE, {}).get("columns"):
        return "To name a matrix's columns, state them in the version's table settings"
    if LIKE_LABELS.fullmatch(name):
        return f"The classes' names come from {LABELS}, which has one on each line"
    if LIKE_CODE.fullmatch(name):
        return "No pickle or code is run here, so export any step that it holds with the model"
    return ""


def describe_unread(reasons: Mapping[str, str]) -> Iterator[str]:
    for reason in dict.fromkeys(reasons.values()):
        names = [name for name in reasons if reasons[name] == reason]
        yield f"{quote_all(names)} {'is' if len(names) == 1 else 'are'} not read. {reason}"


def describe_misfit(
    file: str, count: int, output: str | None, signature: Signature, stored: TaskSettings
) -> str:
    """Returns why a file's labels cannot be those of an output, or of any if it names none."""
    if not output and stored.keys() & TASKS.keys() - {IMAGE.name}:
        return ""  # Those tasks check their own labels, or have no classes.
    output = output or stored.get(IMAGE.name, {}).get("output")
    if not output and PurePosixPath(file).name == CONFIG:
        return ""  # transformers writes two labels into the config of a model that has none.
    ports = [
        port
        for name, port in signature.outputs.items()
        if port.is_floats and output in (None, name)
    ]
    widths = [port.sizes[1:] or port.sizes if port.sizes else (-1,) for port in ports]
    if not count or not ports or any({count, -1} & {*sizes} for sizes in widths):
        return ""
    return (
        f"{quote(file)} has {count} labels, and output {quote(ports[0].name)} has "
        f"{max(widths[0])} classes. Add the model again with one label for each class"
    )
