"""How a version turns text into an embedding: from sentence-transformers' files, or as stated."""

from collections.abc import Iterator, Mapping
from typing import Any, TypedDict, cast

from inference.errors import BadRequest, blaming
from inference.schema.option_kinds import Choice, Flag, Group, Text, Whole
from inference.schema.signature import Signature
from inference.system.child import call_in_child
from inference.tasks import files
from inference.tasks.files import STATED_SETTINGS, Folder, ignored_in
from inference.tasks.heads import text_head
from inference.tasks.outputs import check_rows, choose_output
from inference.tasks.text.pooling import POOLINGS
from inference.tasks.text.sentence_config import POOLED_OUTPUT, UNPOOLED, SentenceConfig
from inference.wording import quote, quote_all

MAX_TOKENS = Whole("The longest text that the model takes.", 3, 2**20)
STATED = Group(
    "How a text's tokens become one embedding. These override the version's files.",
    {
        "pooling": Choice("None is for a model that pools by itself.", (*POOLINGS, UNPOOLED)),
        "normalize": Flag("Scale each embedding to a length of 1."),
        "max_tokens": MAX_TOKENS,
        "output": Text("The output to use, if there are several."),
    },
)
INPUTS = ("input_ids", "attention_mask", "token_type_ids", "position_ids")
CHECK = "inference.tasks.text.tokenizer_config:check"
CHECK_SECONDS = 120
CHECK_MEMORY = 2 * 2**30


class TextSettings(TypedDict):
    """A version's settings in effect, as they are stored. STATED describes the first four."""

    pooling: str
    normalize: bool
    max_tokens: int
    output: str
    prompt: str  # goes before each text
    lowercase: bool
    tokenizer: str  # the path of its file
    ignored: list[str]


def resolve(folder: Folder, signature: Signature, stated: Mapping[str, Any]) -> TextSettings:
    tokenizer = folder.find(files.TOKENIZER)
    if not tokenizer:
        raise BadRequest(f"it has no {files.TOKENIZER}")
    _refuse_heads(folder, signature, stated.get("output"))
    _check_inputs(signature)
    ids = signature.inputs["input_ids"]
    assert ids.sizes
    check_rows(ids)
    sentence = SentenceConfig(folder)
    settings = {**sentence.text_changes(), **stated}
    tokenizer_config = folder.json(files.TOKENIZER_CONFIG)
    if tokenizer_config.get("truncation_side") == "left":
        raise BadRequest(f"truncation_side: left, in {files.TOKENIZER_CONFIG}, is not implemented")
    if stated.get("pooling") != UNPOOLED:  # With none, the modules are all in the model.
        settings = sentence.pooling(signature.outputs, bool(settings["prompt"])) | settings
    limits = [settings.get("max_tokens") or _max_tokens(folder, sentence), max(ids.sizes[1], 0)]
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
    arguments = {"path": str(folder.root / tokenizer), "config": tokenizer_config}
    with blaming(files.TOKENIZER):
        checked = call_in_child(CHECK, arguments, CHECK_SECONDS, CHECK_MEMORY)
    ignored = [
        *sentence.ignored,
        *ignored_in(files.TOKENIZER_CONFIG, checked["ignored"]),
        *ignored_in(STATED_SETTINGS, _stated_in_vain(stated, settings, sentence)),
    ]
    return cast(TextSettings, {**settings, "tokenizer": tokenizer, "ignored": ignored})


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
            "Send it tensors, or export it for feature-extraction"
        )


def _stated_in_vain(
    stated: Mapping[str, Any], settings: Mapping[str, Any], sentence: SentenceConfig
) -> Iterator[str]:
    """Returns the stated settings that the model itself overrides."""
    if stated.get("max_tokens", 0) > settings["max_tokens"]:
        yield "max_tokens"
    is_normalized_inside = settings["output"] == POOLED_OUTPUT and sentence.normalizes
    if is_normalized_inside and stated.get("normalize") is False:
        yield "normalize"


def _check_inputs(signature: Signature) -> None:
    if others := sorted(signature.required_inputs - {*INPUTS}):
        raise BadRequest(f"text gives only {quote_all(INPUTS)}, and it needs {quote_all(others)}")
    if "input_ids" not in signature.inputs:
        raise BadRequest("it has no input 'input_ids'")
    for port in (signature.inputs[name] for name in INPUTS if name in signature.inputs):
        is_whole = port.element.name in ("int32", "int64") or port.name == "attention_mask"
        if port.container != "tensor" or len(port.sizes or ()) != 2 or not is_whole:
            raise BadRequest(f"{port.label} must be integers of rank 2, and is {port.describe()}")


def _max_tokens(folder: Folder, sentence: SentenceConfig) -> int:
    """tokenizer.json's own length is left over from whoever last used it, so it does not count."""
    if own := sentence.transformer.get("max_seq_length"):
        return MAX_TOKENS.clean(own, f"max_seq_length in {sentence.transformer_file}")
    limits = (
        folder.json(files.TOKENIZER_CONFIG).get("model_max_length"),
        folder.json(files.CONFIG).get("max_position_embeddings"),
    )
    known = (each for each in limits if type(each) is int)  # Some write 1e30 for "unknown".
    return min((each for each in known if 0 < each <= MAX_TOKENS.highest), default=0)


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
