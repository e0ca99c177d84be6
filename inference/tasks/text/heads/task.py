"""What the tasks of text models with a head share: working out their settings."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar, TypedDict

from inference.codecs.exchange import Target
from inference.errors import BadRequest
from inference.schema.option_kinds import ListOf, Option, Text
from inference.schema.signature import Port, Signature
from inference.tasks import files
from inference.tasks.files import STATED_SETTINGS, Folder, ignored_in
from inference.tasks.heads import EMBEDDING_NAME, names_head, text_head
from inference.tasks.labels import find_labels, read_labels
from inference.tasks.outputs import choose_output
from inference.tasks.task import SampleCall, Task, task_address
from inference.tasks.text import model_files, tokens
from inference.tasks.text.model_files import MAX_TOKENS
from inference.wording import quote, quote_all

MOST_LABELS = 100_000
LABELS = ListOf("The classes' names, in the model's order.", Text(), MOST_LABELS)
SHARED_SETTINGS: Mapping[str, Option] = {
    "max_tokens": MAX_TOKENS,
    "output": Text("The output that has the scores, if there are several."),
}
ALREADY_SCORES = re.compile("prob|softmax|sigmoid", re.IGNORECASE)
# What sentence-transformers' config of the transformer may have, with no effect on a score.
HARMLESS_KEYS = {"max_seq_length", "module_output_name", "unpad_inputs"}


class HeadSettings(TypedDict):
    """A version's settings in effect, as they are stored. A task may add some of its own."""

    activation: str
    labels: list[str]
    max_tokens: int
    output: str
    segments: bool  # whether the second text of a pair is marked in token_type_ids
    truncation_side: tokens.Side
    tokenizer: str  # the path of its file
    ignored: list[str]


class HeadTask(Task):
    file = files.TOKENIZER
    head: ClassVar[str]  # ends the name of transformers' class for such a model
    ranks: ClassVar[tuple[int, ...]]  # that its output may have
    needs_offsets: ClassVar[bool] = False

    def is_indicated(self, folder: Folder, signature: Signature) -> bool:
        """A checkpoint with a head may have been exported without it, so the outputs count too."""
        if not folder.find(self.file) or not names_head(folder, self.head):
            return False
        return any(self.fits(port) and text_head(folder, port) for port in _floats(signature))

    def may_suit(self, signature: Signature) -> bool:
        scores = (port for port in _floats(signature) if not EMBEDDING_NAME.search(port.name))
        return "input_ids" in signature.inputs and any(map(self.fits, scores))

    def fits(self, port: Port) -> bool:
        return port.sizes is None or len(port.sizes) in self.ranks

    def usage(self, model: str, version: str) -> str:
        return f"{self.noun} at {task_address(model, version)}"

    def sample_call(self, target: Target) -> SampleCall:
        path = task_address(target.model, target.version)
        return SampleCall(f"with {self.noun}", path, json=self.example)

    def detect(
        self, folder: Folder, signature: Signature, stated: Mapping[str, Any]
    ) -> Mapping[str, object]:
        tokenizer = folder.find(self.file)
        if not tokenizer:
            raise BadRequest(f"it has no {self.file}")
        model_files.check_inputs(signature)
        port = self._choose_output(signature, stated.get("output"))
        labels = _labels(folder, port, stated.get("labels"))
        if "activation" not in stated and ALREADY_SCORES.search(port.name):
            raise BadRequest(
                f"output {quote(port.name)} may have probabilities and not logits; state "
                '`activation`, which is "none" if it has'
            )
        limit = _max_tokens(folder, signature, stated.get("max_tokens"))
        in_vain = ["max_tokens"] if stated.get("max_tokens", 0) > limit else []
        settings = HeadSettings(
            activation=stated.get("activation") or self.find_activation(folder, len(labels)),
            labels=labels,
            max_tokens=limit,
            output=port.name,
            segments=_takes_segments(folder),
            truncation_side=model_files.truncation_side(folder),
            tokenizer=tokenizer,
            ignored=ignored_in(STATED_SETTINGS, in_vain),
        )
        own = self.own_settings(settings, stated)
        settings["ignored"] += model_files.check_tokenizer(folder, self.needs_offsets)
        return {**settings, **own}

    def find_activation(self, folder: Folder, classes: int) -> str:
        """Returns what the model's files say is applied to its logits."""
        raise NotImplementedError

    def own_settings(self, shared: HeadSettings, stated: Mapping[str, Any]) -> Mapping[str, object]:
        """Returns the settings that only this task has. Raises BadRequest if the model is unfit."""
        return {}

    def _choose_output(self, signature: Signature, stated: str | None) -> Port:
        def fits(port: Port) -> bool:
            return self.fits(port) and (port.name == stated or not EMBEDDING_NAME.search(port.name))

        port = choose_output(signature, stated, fits, ["logits"])
        if port is None:
            raise BadRequest(
                f"its outputs are {quote_all(signature.outputs)}, and {self.kind} needs one with "
                "its scores; state `output` if there are several"
            )
        return port


def count_classes(port: Port) -> int | None:
    if port.sizes is None:
        return None
    return 1 if len(port.sizes) == 1 else max(port.sizes[-1], 0) or None


def _floats(signature: Signature) -> list[Port]:
    return [port for port in signature.outputs.values() if port.is_floats]


def _labels(folder: Folder, port: Port, stated: list[str] | None) -> list[str]:
    """Classes that have no names get those that transformers gives them."""
    place, count = None if stated else find_labels(folder), count_classes(port)
    if not (stated or place) and folder.json(files.CONFIG).get("id2label"):
        place = folder.find(files.CONFIG)  # Reading it will say what is wrong with it.
    labels = read_labels(folder.root / place) if place else stated
    if max(count or 0, len(labels or ())) > MOST_LABELS:
        raise BadRequest(f"it has more than {MOST_LABELS} classes")
    if not labels and not count:
        raise BadRequest(f"the width of output {quote(port.name)} is unknown; state `labels`")
    labels = labels or [f"LABEL_{at}" for at in range(count or 0)]
    if count not in (None, len(labels)):
        raise BadRequest(
            f"{quote(place) if place else '`labels`'} has {len(labels)} labels, and output "
            f"{quote(port.name)} has {count} classes"
        )
    if any("\0" in label for label in labels):
        raise BadRequest(f"a label in {quote(str(place))} has a NUL character")
    return labels


def _max_tokens(folder: Folder, signature: Signature, stated: int | None) -> int:
    own = _sentence_limit(folder)
    fixed = model_files.fixed_width(signature)
    limits = [each for each in (model_files.token_limit(folder, stated or own), fixed) if each]
    if not limits:
        raise BadRequest("its files do not give the longest text that it takes; state `max_tokens`")
    return min(limits)


def _sentence_limit(folder: Folder) -> int:
    """Returns the limit that sentence-transformers has saved, and refuses what else it would do."""
    modules = folder.json(files.MODULES, list)
    kinds = [str(each.get("type") if isinstance(each, dict) else each) for each in modules]
    if others := [kind for kind in kinds if not kind.endswith(".Transformer")]:
        raise BadRequest(f"{quote_all(others)}, in {files.MODULES}, is not implemented for a head")
    if folder.json(files.PROMPTS_CONFIG).get("default_prompt_name"):
        raise BadRequest(f"default_prompt_name, in {files.PROMPTS_CONFIG}, is not implemented")
    name = next(filter(folder.json, files.TRANSFORMER_CONFIGS), files.TRANSFORMER_CONFIGS[0])
    config = folder.json(name)
    harmless = set(HARMLESS_KEYS)
    if config.get("transformer_task") == "sequence-classification":
        harmless.add("transformer_task")
    if isinstance(modalities := config.get("modality_config"), dict) and [*modalities] == ["text"]:
        harmless.add("modality_config")
    if others := [key for key, value in config.items() if value and key not in harmless]:
        raise BadRequest(f"{quote_all(others)}, in {name}, is not implemented for a head")
    limit = config.get("max_seq_length")
    return MAX_TOKENS.clean(limit, f"max_seq_length in {name}") if limit else 0


def _takes_segments(folder: Folder) -> bool:
    """transformers gives the model zeros, unless the tokenizer counts them among its outputs."""
    names = folder.json(files.TOKENIZER_CONFIG).get("model_input_names")
    if isinstance(names, list) and "token_type_ids" not in names:
        return False
    return bool(folder.json(files.CONFIG).get("type_vocab_size") != 1)
