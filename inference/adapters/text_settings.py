"""How a version turns text into an embedding: from sentence-transformers' files, or as stated."""

from collections.abc import Mapping
from typing import Any

from inference.adapters import files
from inference.adapters.base import choose_output, takes_one_row
from inference.adapters.files import Folder
from inference.adapters.pooling import POOLINGS
from inference.engine.child import call_in_child
from inference.engine.option_kinds import Choice, Flag, Group, Text, Whole
from inference.engine.signature import Signature
from inference.errors import BadRequest, blaming
from inference.wording import describe, is_unicode, quote, quote_all

UNPOOLED = "none"
POOLED_OUTPUT = "sentence_embedding"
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
# Before sentence-transformers had `pooling_mode`, it had a flag for each.
POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
USUAL_MODULES = ["Transformer", "Pooling", "Normalize"]
# What sentence_bert_config.json may have. Any other key that is set could change the embeddings.
TRANSFORMER_KEYS = {"max_seq_length", "do_lower_case", "transformer_task", "modality_config"}
TRANSFORMER_KEYS |= {"module_output_name", "unpad_inputs"}
CHECK_SECONDS = 120
CHECK_MEMORY = 2 * 2**30


def resolve(
    folder: Folder, signature: Signature, operators: Mapping[str, int], stated: Mapping[str, Any]
) -> dict[str, Any]:
    tokenizer = folder.find(files.TOKENIZER)
    if not tokenizer:
        raise BadRequest(f"it has no {files.TOKENIZER}")
    _check_inputs(signature)
    ids = signature.inputs["input_ids"]
    assert ids.sizes
    settings = {**_text_changes(folder), **stated}
    if stated.get("pooling") != UNPOOLED:  # With none, the modules are all in the model.
        settings = _modules(folder, signature, bool(settings["prompt"])) | settings
    limits = [settings.get("max_tokens") or _max_tokens(folder), max(ids.sizes[1], 0)]
    if any(limits):
        settings["max_tokens"] = min(filter(None, limits))
    if missing := [each for each in ("pooling", "normalize", "max_tokens") if each not in settings]:
        raise BadRequest(
            f"its files do not give {quote_all(missing)}. Add sentence-transformers' "
            f"{files.MODULES} and {files.POOLING}, or state them in the version's text settings"
        )
    settings["output"] = _output(signature, settings)
    arguments = {
        "path": str(folder.root / tokenizer),
        "config": folder.json(files.TOKENIZER_CONFIG),
    }
    with blaming(files.TOKENIZER):
        call_in_child("inference.adapters.tokens:check", arguments, CHECK_SECONDS, CHECK_MEMORY)
    return {**settings, "tokenizer": tokenizer, "one_row": takes_one_row(ids, operators)}


def _check_inputs(signature: Signature) -> None:
    if others := sorted(signature.required_inputs - {*INPUTS}):
        raise BadRequest(f"text gives only {quote_all(INPUTS)}, and it needs {quote_all(others)}")
    if "input_ids" not in signature.inputs:
        raise BadRequest("it has no input 'input_ids'")
    for port in (signature.inputs[name] for name in INPUTS if name in signature.inputs):
        is_whole = port.element.name in ("int32", "int64") or port.name == "attention_mask"
        if port.container != "tensor" or len(port.sizes or ()) != 2 or not is_whole:
            raise BadRequest(f"{port.label} must be integers of rank 2, and is {port.describe()}")


def _modules(folder: Folder, signature: Signature, has_prompt: bool) -> dict[str, Any]:
    modules = folder.json(files.MODULES, list)
    if not all(isinstance(each, dict) for each in modules):
        raise BadRequest(f"{files.MODULES} must hold an array of objects")
    kinds = [str(each.get("type")).rpartition(".")[2] for each in modules]
    is_usual = kinds in (USUAL_MODULES[:2], USUAL_MODULES)
    if POOLED_OUTPUT in signature.outputs and (not is_usual or len(signature.outputs) == 1):
        return {"pooling": UNPOOLED, "normalize": kinds[-1:] == ["Normalize"]}
    if not modules:
        return {}
    if not is_usual:
        raise BadRequest(
            f"{files.MODULES} has {quote_all(kinds)}, and only Transformer, Pooling and Normalize "
            f"are implemented, in that order. Export the model with its {POOLED_OUTPUT!r} output"
        )
    name = f"{modules[1].get('path')}/{files.CONFIG}"
    if not folder.find(name):
        return {"normalize": kinds == USUAL_MODULES}
    config = folder.json(name)
    if has_prompt and not config.get("include_prompt", True):
        raise BadRequest(f"include_prompt: false, in {quote(name)}, is not implemented")
    modes = config.get("pooling_mode") or [
        mode for flag, mode in POOLING_FLAGS.items() if config.get(flag)
    ]
    modes = modes if isinstance(modes, list) else [modes]
    if len(modes) != 1 or str(modes[0]) not in POOLINGS:
        raise BadRequest(
            f"{quote(name)} must name one of {', '.join(POOLINGS)}, and it names "
            f"{quote_all(map(str, modes)) or 'none'}"
        )
    return {"pooling": modes[0], "normalize": kinds == USUAL_MODULES}


def _text_changes(folder: Folder) -> dict[str, Any]:
    """What sentence-transformers does to a text before it is tokenised."""
    config = folder.json(files.PROMPTS_CONFIG)
    if config.get("truncate_dim"):
        raise BadRequest(f"truncate_dim, in {files.PROMPTS_CONFIG}, is not implemented")
    name, prompts = config.get("default_prompt_name"), config.get("prompts")
    prompt = isinstance(prompts, dict) and prompts.get(str(name)) if name else ""
    if not isinstance(prompt, str) or not is_unicode(prompt) or "\0" in prompt:
        raise BadRequest(f"{files.PROMPTS_CONFIG} has no text for its prompt, {describe(name)}")
    own = folder.json(files.TRANSFORMER_CONFIG)
    if others := [key for key in own if key not in TRANSFORMER_KEYS and own[key]]:
        raise BadRequest(f"{quote_all(others)}, in {files.TRANSFORMER_CONFIG}, is not implemented")
    if folder.json(files.TOKENIZER_CONFIG).get("truncation_side") == "left":
        raise BadRequest(f"truncation_side: left, in {files.TOKENIZER_CONFIG}, is not implemented")
    return {"prompt": prompt, "lowercase": bool(own.get("do_lower_case"))}


def _max_tokens(folder: Folder) -> int:
    """tokenizer.json's own length is left over from whoever last used it, so it does not count."""
    if own := folder.json(files.TRANSFORMER_CONFIG).get("max_seq_length"):
        return MAX_TOKENS.clean(own, f"max_seq_length in {files.TRANSFORMER_CONFIG}")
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
