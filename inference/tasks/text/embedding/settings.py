"""How a version turns text into an embedding: from sentence-transformers' files, or as stated."""

from collections.abc import Iterator, Mapping
from typing import Any, NotRequired, TypedDict, cast

from inference.errors import BadRequest
from inference.schema.option_kinds import Choice, Flag, Group, Table, Text
from inference.schema.signature import Port, Signature
from inference.tasks import files
from inference.tasks.files import STATED_SETTINGS, Folder, ignored_in
from inference.tasks.heads import text_head
from inference.tasks.outputs import choose_output
from inference.tasks.text import model_files
from inference.tasks.text.embedding.dense import Dense, check_width
from inference.tasks.text.embedding.pooling import POOLINGS
from inference.tasks.text.embedding.sentence_config import POOLED_OUTPUT, UNPOOLED, SentenceConfig
from inference.tasks.text.model_files import MAX_TOKENS
from inference.tasks.text.prompts import Prompt
from inference.tasks.text.tokens import Side
from inference.wording import quote, quote_all

STATED = Group(
    "How a text's tokens become one embedding. These override the version's files.",
    {
        "pooling": Choice("None is for a model that pools by itself.", (*POOLINGS, UNPOOLED)),
        "normalize": Flag("Scale each embedding to a length of 1."),
        "max_tokens": MAX_TOKENS,
        "output": Text("The output to use, if there are several."),
        "prompts": Table("What goes before a text, by a name such as query or passage.", Prompt()),
        "default_prompt": Text("The name of the prompt for a request that chooses none."),
        "include_prompt": Flag("Pool the prompt's tokens with the text's."),
    },
)


class TextSettings(TypedDict):
    """A version's settings in effect, as they are stored. STATED describes some of them.

    Those that are not required are missing from what an earlier release has stored.
    """

    pooling: str
    normalize: bool
    max_tokens: int
    output: str
    prompts: NotRequired[dict[str, str]]
    default_prompt: NotRequired[str | None]
    include_prompt: NotRequired[bool]
    prompt: str  # the text of the default prompt
    dense: NotRequired[list[Dense]]
    normalizes_itself: NotRequired[bool]
    truncation_side: NotRequired[Side]
    lowercase: bool
    tokenizer: str  # the path of its file
    ignored: list[str]


def resolve(folder: Folder, signature: Signature, stated: Mapping[str, Any]) -> TextSettings:
    tokenizer = folder.find(files.TOKENIZER)
    if not tokenizer:
        raise BadRequest(f"it has no {files.TOKENIZER}")
    _refuse_heads(folder, signature, stated.get("output"))
    model_files.check_inputs(signature)
    sentence = SentenceConfig(folder)
    settings = {**stated, **sentence.text_changes(stated)}
    if stated.get("pooling") != UNPOOLED:  # With none, the modules are all in the model.
        settings = sentence.pooling(signature.outputs) | settings
    fixed = model_files.fixed_width(signature)
    limits = [settings.get("max_tokens") or _max_tokens(folder, sentence), fixed]
    if any(limits):
        settings["max_tokens"] = min(filter(None, limits))
    if missing := [each for each in ("pooling", "normalize", "max_tokens") if each not in settings]:
        raise BadRequest(
            f"its files do not give {quote_all(missing)}. Add sentence-transformers' "
            f"{files.MODULES} and {files.POOLING}, or state them in the version's text settings"
        )
    settings["output"] = _output(signature, settings)
    _refuse_heads(folder, signature, settings["output"])
    if settings["pooling"] != UNPOOLED:
        sentence.check_token_embeddings()
    _check_widths(signature.outputs[settings["output"]], settings.get("dense", []))
    settings["normalizes_itself"] = settings["output"] == POOLED_OUTPUT and sentence.normalizes
    settings["truncation_side"] = model_files.truncation_side(folder)
    ignored = [
        *sentence.ignored,
        *model_files.check_tokenizer(folder),
        *ignored_in(STATED_SETTINGS, _stated_in_vain(stated, settings)),
    ]
    return cast(TextSettings, {**settings, "tokenizer": tokenizer, "ignored": ignored})


def _check_widths(port: Port, modules: list[Dense]) -> None:
    """Each Dense module must take what comes before it."""
    width = port.sizes[-1] if port.sizes else -1
    for module in modules:
        if width > 0:
            check_width(module, width)
        width = module["outputs"]


def _refuse_heads(folder: Folder, signature: Signature, chosen: str | None) -> None:
    """Refuses the chosen output if it has scores or, with none chosen, a model with only those."""
    floats = {name: port for name, port in signature.outputs.items() if port.is_floats}
    # A generator also gives its cache, which is of rank 4.
    usable = [port for port in floats.values() if len(port.sizes or ()) <= 3]
    ports = [floats[chosen]] if chosen in floats else usable
    heads = [text_head(folder, port) for port in ports]
    if heads and all(heads):
        raise BadRequest(
            f"it is {heads[0]}, whose output {quote(ports[0].name)} has scores and not embeddings. "
            "State the settings of its own task, or export it for feature-extraction"
        )


def _stated_in_vain(stated: Mapping[str, Any], settings: Mapping[str, Any]) -> Iterator[str]:
    """Returns the stated settings that the model itself overrides."""
    if stated.get("max_tokens", 0) > settings["max_tokens"]:
        yield "max_tokens"
    if settings["normalizes_itself"] and stated.get("normalize") is False:
        yield "normalize"


def _max_tokens(folder: Folder, sentence: SentenceConfig) -> int:
    if own := sentence.transformer.get("max_seq_length"):
        return MAX_TOKENS.clean(own, f"max_seq_length in {sentence.transformer_file}")
    return model_files.token_limit(folder)


def _output(signature: Signature, settings: Mapping[str, Any]) -> str:
    rank = 2 if settings["pooling"] == UNPOOLED else 3
    usual = [POOLED_OUTPUT] if rank == 2 else ["last_hidden_state", "token_embeddings"]
    port = choose_output(
        signature,
        settings.get("output"),
        lambda port: port.sizes is None or len(port.sizes) == rank,
        usual,
    )
    if port is None:
        raise BadRequest(
            f"the pooling {settings['pooling']!r} needs one float output of rank {rank}, and the "
            f"outputs are {quote_all(signature.outputs)}; state `output` if there are several"
        )
    return port.name
