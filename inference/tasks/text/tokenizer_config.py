"""Checks tokenizer.json against tokenizer_config.json, which transformers lets override it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from inference.errors import BadRequest
from inference.tasks.files import TOKENIZER_CONFIG, read_text
from inference.tasks.text.tokens import LARGEST_TOKENIZER, Encoder

# In tokenizer_config.json, and in BERT's normalizer.
NORMALIZER_KEYS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}
# Each flag that adds a special token, with that token's key and its place among a text's ids.
END_TOKENS = {"add_bos_token": ("bos_token", 0), "add_eos_token": ("eos_token", -1)}
# These are applied or checked.
READ_KEYS = {*NORMALIZER_KEYS, *END_TOKENS, "add_prefix_space", "added_tokens_decoder"}
READ_KEYS |= {"model_max_length", "truncation_side"}
# These change no text's ids. They are for decoding, padding or a tokenizer with no tokenizer.json,
# or are left over from whoever last used it.
WITHOUT_EFFECT = {
    *(f"{role}_token" for role in ("bos", "cls", "eos", "mask", "pad", "sep", "unk")),
    *("additional_special_tokens", "extra_special_tokens", "model_specific_special_tokens"),
    *("clean_up_tokenization_spaces", "errors", "trim_offsets", "spaces_between_special_tokens"),
    *("padding_side", "pad_to_multiple_of", "pad_token_type_id", "model_input_names"),
    *("do_basic_tokenize", "never_split", "legacy", "sp_model_kwargs", "tokenizer_class"),
    *("max_length", "stride", "truncation_strategy", "backend", "is_local", "local_files_only"),
    *("name_or_path", "special_tokens_map_file", "tokenizer_file", "processor_class"),
}


def check(
    path: str, config: dict[str, Any], needs_offsets: bool = False
) -> Iterator[dict[str, Any]]:
    """Runs in a child process, and gives the keys of `config` that are ignored."""
    try:
        encoder = Encoder(Path(path))
        ids = encoder.tokenizer.encode("A test.").ids
        if needs_offsets:
            encoder.locate("A test.")
        own = json.loads(read_text(Path(path), LARGEST_TOKENIZER))
    except ValueError as error:
        raise BadRequest(f"it cannot be read: {error}") from None
    normalizer = own.get("normalizer") or {}
    for key, own_key in NORMALIZER_KEYS.items():
        if config.get(key) is not None and normalizer.get(own_key) not in (None, config[key]):
            raise _disagreement(key)
    added = {token["content"]: token["id"] for token in own.get("added_tokens", ())}
    ignored = [key for key in config if config[key] and key not in READ_KEYS | WITHOUT_EFFECT]
    ignored += _check_end_tokens(config, added, ids)
    adds_space = (own.get("pre_tokenizer") or {}).get("add_prefix_space")
    if adds_space is not None and config.get("add_prefix_space") not in (None, adds_space):
        ignored.append("add_prefix_space")
    listed = config.get("added_tokens_decoder")
    if isinstance(listed, dict) and not added.keys() >= set(map(_text_of, listed.values())):
        ignored.append("added_tokens_decoder")
    yield {"ignored": ignored}


def _check_end_tokens(
    config: Mapping[str, Any], added: Mapping[str, int], ids: Sequence[int]
) -> Iterator[str]:
    """A missing token would change what is pooled. Gives the other flags that do not hold."""
    for flag, (key, place) in END_TOKENS.items():
        token = added.get(_text_of(config.get(key)))
        is_added = bool(ids) and ids[place] == token
        if config.get(flag) and token is not None and not is_added:
            raise _disagreement(flag)
        if config.get(flag) not in (None, is_added):
            yield flag


def _text_of(token: Any) -> str:
    return str(token.get("content") if isinstance(token, dict) else token)


def _disagreement(key: str) -> BadRequest:
    return BadRequest(f"it disagrees with {key} in {TOKENIZER_CONFIG}; make them agree")
