"""The words that a model was trained to find before a text, and which of them a request gets."""

from collections.abc import Iterator, Mapping
from typing import Any

from inference.errors import BadRequest
from inference.schema.option_kinds import Option, Schema, Text, refusal
from inference.wording import is_unicode, quote, quote_all, suggestion

LONGEST_PROMPT = 32_768
QUERY_NAMES = ("query", "search_query")
DOCUMENT_NAMES = ("document", "passage", "corpus", "search_document")
OTHER_TYPES = ("classification", "clustering")  # Cohere's, for which few models have a prompt
PROMPT_NAME = Text("Which of the version's prompts goes before each text.")
INPUT_TYPE = Text("`query` or `document`, which chooses the version's prompt for that, if any.")


class Prompt(Option):
    """Unlike other settings, it may have line breaks."""

    def clean(self, value: Any, where: str) -> str:
        is_text = isinstance(value, str) and is_unicode(value) and "\0" not in value
        if not is_text or len(value) > LONGEST_PROMPT:
            raise refusal(where, f"a text of up to {LONGEST_PROMPT} characters", value)
        return str(value)

    def value_schema(self) -> Schema:
        return {"type": "string", "maxLength": LONGEST_PROMPT}


def named_prompt(prompts: Mapping[str, str], name: str, where: str) -> str:
    if name in prompts:
        return prompts[name]
    hint = (
        suggestion(name, prompts)
        if prompts
        else "its files name none, so state `prompts` in its text settings"
    )
    raise BadRequest(
        f"{where}: the version has no prompt {quote(name)}; {hint}",
        f"{where}: the version has no such prompt",
    )


def choose_prompt(settings: Mapping[str, Any], request: Mapping[str, Any]) -> tuple[str, list[str]]:
    """Returns a request's prompt, and the names of its fields that have had no effect."""
    prompts, default = settings.get("prompts", {}), settings.get("prompt", "")
    name, kind = request.get("prompt_name"), request.get("input_type")
    if name is not None and kind is not None:
        raise BadRequest("`prompt_name` and `input_type` both choose a prompt; send only one")
    if name is not None:
        return named_prompt(prompts, name, "prompt_name"), []
    if kind is None:
        return default, []
    if prompts.get(kind):
        return prompts[kind], []
    known = (*QUERY_NAMES, *DOCUMENT_NAMES, *OTHER_TYPES, *prompts)
    if kind not in known:
        raise refusal("input_type", f"one of {quote_all(dict.fromkeys(known))}", kind)
    if kind in OTHER_TYPES or not any(prompts.values()):
        return default, ["input_type"]
    # Many models have a prompt for queries alone, and then a document gets none.
    names = next((each for each in (QUERY_NAMES, DOCUMENT_NAMES) if kind in each), ())
    return next(filter(None, map(prompts.get, names)), ""), []


def changed_prompts(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    """Describes each way of choosing a prompt that would get another one from the new settings."""
    names = [name for name, prompt in old.get("prompts", {}).items() if prompt]
    choices = [("prompt_name", name) for name in names]
    choices += [("input_type", kinds[0]) for kinds in (QUERY_NAMES, DOCUMENT_NAMES)]
    for field, name in choices:
        if field == "prompt_name" and name not in new.get("prompts", {}):
            yield f"it has no prompt {quote(name)}"
            continue
        before, after = (choose_prompt(each, {field: name})[0] for each in (old, new))
        if before != after:
            yield f"{field} {quote(name)} gets the prompt {quote(after)}, and not {quote(before)}"
