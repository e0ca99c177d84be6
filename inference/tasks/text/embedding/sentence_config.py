"""Reads sentence-transformers' files. Each key is applied, refused, or listed as ignored."""

from collections.abc import Mapping
from typing import Any

from inference.errors import BadRequest
from inference.schema.option_kinds import Table
from inference.tasks import files
from inference.tasks.files import Folder, ignored_in
from inference.tasks.text.embedding import dense
from inference.tasks.text.embedding.pooling import POOLINGS
from inference.tasks.text.prompts import Prompt, named_prompt
from inference.wording import quote, quote_all

UNPOOLED = "none"
POOLED_OUTPUT = "sentence_embedding"
LIBRARY = "sentence_transformers."
MODULE_KEYS = {"idx", "name", "path", "type"}
# Before sentence-transformers had `pooling_mode`, it had a flag for each.
POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
POOLING_KEYS = {"pooling_mode", "include_prompt", "embedding_dimension", "word_embedding_dimension"}
POOLING_KEYS |= POOLING_FLAGS.keys()
# What the Transformer's config may have. Any other key that is set could change the embeddings.
TRANSFORMER_KEYS = {"max_seq_length", "do_lower_case", "transformer_task", "modality_config"}
TRANSFORMER_KEYS |= {"module_output_name", "unpad_inputs"}
# The one value of each that gives the token embeddings which we pool.
TRANSFORMER_VALUES = {
    "transformer_task": "feature-extraction",
    "module_output_name": "token_embeddings",
}
TEXT_VALUES = {"method": "forward", "method_output_name": "last_hidden_state"}
# Dense and Normalize may be set to work on something else than the pooled vector.
POOLED_VALUES = dict.fromkeys(("module_input_name", "module_output_name"), POOLED_OUTPUT)
MODEL_VALUES = {"model_type": "SentenceTransformer"}
# A similarity function is for the caller to apply, and changes no embedding.
MODEL_KEYS = {"__version__", "model_type", "prompts", "default_prompt_name", "similarity_fn_name"}


class SentenceConfig:
    """One version's files. `ignored` grows as they are read."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.ignored: list[str] = []
        self._modules: list[dict[str, Any]] = folder.json(files.MODULES, list)
        if not all(isinstance(each, dict) for each in self._modules):
            raise BadRequest(f"{files.MODULES} must hold an array of objects")
        self._kinds = [_kind(str(each.get("type"))) for each in self._modules]
        self.normalizes = self._kinds[-1:] == ["Normalize"]
        self._model: dict[str, Any] = folder.json(files.PROMPTS_CONFIG)
        self.transformer_file, self.transformer = self._find_transformer_config()

    def _find_transformer_config(self) -> tuple[str, dict[str, Any]]:
        """Older releases kept it in the module's own folder, and named it after the model."""
        own = self._modules[0].get("path") if self._modules else ""
        prefixes = (f"{own}/", "") if own else ("",)
        names = (prefix + name for prefix in prefixes for name in files.TRANSFORMER_CONFIGS)
        present = [name for name in names if self._folder.json(name)]
        self.ignored += present[1:]
        name = present[0] if present else files.TRANSFORMER_CONFIGS[0]
        return name, self._folder.json(name)

    def text_changes(self, stated: Mapping[str, Any]) -> dict[str, Any]:
        """Returns what the library does to a text before it is tokenised."""
        own, file = self.transformer, self.transformer_file
        if others := [key for key in own if key not in TRANSFORMER_KEYS and own[key]]:
            raise BadRequest(f"{quote_all(others)}, in {file}, is not implemented")
        modalities = self._modalities()
        if "message" in modalities:  # The library then turns every text into a message.
            raise BadRequest(
                f"modality_config with 'message', in {file}, is not implemented: each text would "
                "have to go through the chat template"
            )
        self.ignored += ignored_in(
            file, (f"modality_config.{name}" for name in modalities if name != "text")
        )
        return {**self._prompts(stated), "lowercase": bool(own.get("do_lower_case"))}

    def _modalities(self) -> dict[str, Any]:
        modalities = self.transformer.get("modality_config") or {"text": {}}
        if not isinstance(modalities, dict) or not modalities.keys() & {"text", "message"}:
            raise BadRequest(f"modality_config, in {self.transformer_file}, has no 'text'")
        return modalities

    def _prompts(self, stated: Mapping[str, Any]) -> dict[str, Any]:
        """Stated prompts are added to those of the files."""
        config, file = self._model, files.PROMPTS_CONFIG
        if config.get("truncate_dim"):
            raise BadRequest(f"truncate_dim, in {file}, is not implemented")
        self.ignored += ignored_in(file, _other_keys(config, MODEL_KEYS))
        own = config.get("prompts")
        own = {name: text or "" for name, text in own.items()} if isinstance(own, dict) else {}
        prompts = Table(item=Prompt()).clean(own, f"prompts in {file}") | stated.get("prompts", {})
        name = stated.get("default_prompt") or config.get("default_prompt_name")
        where = "default_prompt" if "default_prompt" in stated else f"default_prompt_name in {file}"
        return {
            "prompts": prompts,
            "default_prompt": str(name) if name else None,
            "prompt": named_prompt(prompts, str(name), where) if name else "",
        }

    def check_token_embeddings(self) -> None:
        """Refuses files that take anything else from the transformer than its hidden states."""
        _check_values(self._model, MODEL_VALUES, files.PROMPTS_CONFIG)
        _check_values(self.transformer, TRANSFORMER_VALUES, self.transformer_file)
        text = self._modalities()["text"]
        where = f"modality_config of {self.transformer_file}"
        _check_values(text if isinstance(text, dict) else {"method": text}, TEXT_VALUES, where)

    def pooling(self, outputs: Mapping[str, Any]) -> dict[str, Any]:
        """Returns `pooling`, `include_prompt`, `dense` and `normalize`, if the files give them."""
        kinds = self._kinds[:-1] if self.normalizes else self._kinds
        configs = [f"{each.get('path')}/{files.CONFIG}" for each in self._modules]
        pooler = configs[1] if kinds[1:2] == ["Pooling"] else ""
        includes = bool(self._folder.json(pooler).get("include_prompt", True))
        found: dict[str, Any] = {"normalize": self.normalizes, "include_prompt": includes}
        if POOLED_OUTPUT in outputs and (kinds != ["Transformer", "Pooling"] or len(outputs) == 1):
            return {**found, "pooling": UNPOOLED}
        self.check_token_embeddings()
        if not self._modules:
            return {}
        is_known = kinds[:2] == ["Transformer", "Pooling"] and {*kinds[2:]} <= {"Dense"}
        if not is_known or len(configs) > files.MOST_MODULES:
            raise BadRequest(
                f"{files.MODULES} has {quote_all(self._kinds)}, and only Transformer, Pooling, a "
                "few Dense and Normalize are implemented, in that order. Export the model with its "
                f"{POOLED_OUTPUT!r} output"
            )
        for module, kind in zip(self._modules, self._kinds, strict=True):
            keys = [f"{kind}.{key}" for key in _other_keys(module, MODULE_KEYS)]
            if not module["type"].startswith(LIBRARY):
                keys.append(f"the code of {module['type']}")
            self.ignored += ignored_in(files.MODULES, keys)
        for name in configs[2:]:
            _check_values(self._folder.json(name), POOLED_VALUES, quote(name))
        found["dense"] = list(map(self._dense, configs[2 : len(kinds)]))
        return {**found, "pooling": self._mode(pooler)} if self._folder.find(pooler) else found

    def image_pooling(self) -> dict[str, Any]:
        """Returns `pooling` and `normalize` for a model of images, if the files give them."""
        if not self._modules:
            return {}
        kinds = self._kinds[:-1] if self.normalizes else self._kinds
        if kinds not in (["Transformer"], ["Transformer", "Pooling"]):
            raise BadRequest(
                f"{files.MODULES} has {quote_all(self._kinds)}, and only Transformer, Pooling and "
                "Normalize are implemented for images"
            )
        found: dict[str, Any] = {"normalize": self.normalizes}
        if "Pooling" in kinds:
            found["pooling"] = self._mode(f"{self._modules[1].get('path')}/{files.CONFIG}")
        return found

    def _dense(self, name: str) -> dense.Dense:
        config = self._folder.json(name)
        self.ignored += ignored_in(name, _other_keys(config, dense.CONFIG_KEYS | {*POOLED_VALUES}))
        return dense.read_module(self._folder, name.rpartition("/")[0], config)

    def _mode(self, name: str) -> str:
        config = self._folder.json(name)
        others = _other_keys(config, POOLING_KEYS)
        modes = config.get("pooling_mode") or [
            *(mode for flag, mode in POOLING_FLAGS.items() if config.get(flag)),
            *(key for key in others if key.startswith("pooling_mode_")),
        ]
        modes = modes if isinstance(modes, list) else [modes]
        if len(modes) != 1 or str(modes[0]) not in POOLINGS:
            raise BadRequest(
                f"{quote(name)} must name one of {', '.join(POOLINGS)}, and it names "
                f"{quote_all(map(str, modes)) or 'none'}"
            )
        self.ignored += ignored_in(name, others)
        return str(modes[0])


def _kind(name: str) -> str:
    """A class that is not the library's keeps its whole name, so that ours never stands in for it.

    A Transformer's does not, as the exported graph does its work.
    """
    short = name.rpartition(".")[2]
    return short if name.startswith(LIBRARY) or short == "Transformer" else name


def _other_keys(config: Mapping[str, Any], known: set[str]) -> list[str]:
    return [key for key, value in config.items() if value and key not in known]


def _check_values(config: Mapping[str, Any], implemented: Mapping[str, str], where: str) -> None:
    for key, value in implemented.items():
        if config.get(key) not in (None, value):
            raise BadRequest(
                f"{key}: {quote(str(config[key]))}, in {where}, is not implemented, only {value!r}"
            )
