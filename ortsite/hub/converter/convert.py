"""Exports a model of transformers to ONNX. It runs in the converter's environment, offline.

Its one argument is a folder that has `job.json`, a Plan, and the repository's files in `original/`.
It writes the new files to `export/`, and the original's answers to `answers/`. If it fails, it says
why in `problem.txt`. It cannot import ortsite.
"""

import json
import os
import pickle
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir.passes.common
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file
from transformers.exporters.exporter_onnx import OnnxConfig, OnnxExporter

OPSET = 20  # the first with Gelu
LARGEST_FILE = 2 * 10**9  # Protobuf cannot hold much more, so larger weights get their own file.
LONGEST_SAMPLE = 1024
TEXT_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
OWN_FILES_ONLY = {"trust_remote_code": False, "local_files_only": True}
TEXTS = [
    "Yes",
    "Marta O'Neill sailed from Oslo to São Paulo, and paid $1,250.50 for it.",
    "  UPPER case,\twith space\naround it  ",
    "Žluťoučký kůň 😀 Паром отходит. 明日は晴れ。 تغادر العبارة",
    "",
]
# Width and height. The first two are traced, and the others compared.
PICTURES = ((640, 480), (640, 480), (300, 460), (500, 500), (500, 500), (500, 500))

type Inputs = dict[str, Any]


class Refusal(Exception):
    """Its message is for the user as it is."""


@contextmanager
def step(doing: str) -> Iterator[None]:
    """Reports progress, and words a library's failure for the user."""
    os.write(PROGRESS, f"{doing.capitalize()}.\n".encode())
    try:
        yield
    except Refusal:
        raise
    except pickle.UnpicklingError as error:
        raise Refusal(
            "its weights are a pickle that holds more than tensors, and loading it could run code"
        ) from error
    except Exception as error:
        reason = " ".join(str(error).split()).rstrip(".")
        raise Refusal(f"{doing} failed: {type(error).__name__}: {reason}") from error


def convert(work: Path) -> None:
    job = json.loads((work / "job.json").read_text())
    original, export, answers = (work / name for name in ("original", "export", "answers"))
    export.mkdir()
    answers.mkdir()
    for name in job["pickles"]:
        with step("reading the weights of a dense module"):
            _save_safely(original / name, (export / name).with_name("model.safetensors"))
    if job["makes_tokenizer"]:
        with step("making the tokenizer"):
            tokenizer = _make_tokenizer(original, export, answers)
    if not (head := job["head"]):
        return
    with step("loading the model"):
        model, names = _load_model(original, head)
    with step("running the original"):
        if head["takes"] == "text":
            traced, *compared = _text_batches(tokenizer, model)
        else:
            traced, *compared = _image_batches(original, export)
        for at, inputs in enumerate(compared):
            with torch.no_grad():
                outputs = model(**inputs)
            names = [name for name in names if outputs.get(name) is not None]
            tensors = inputs | {name: outputs[name] for name in names}
            np.savez(answers / f"{at}.npz", **{k: v.numpy() for k, v in tensors.items()})
    with step("exporting it, which may take a few minutes"):
        _save(_export(model, traced, compared, names), export / "model.onnx")


def _save_safely(pickled: Path, target: Path) -> None:
    tensors = torch.load(pickled, map_location="cpu", weights_only=True)
    target.parent.mkdir()
    save_file({name: each.float().contiguous() for name, each in tensors.items()}, target)


def _make_tokenizer(original: Path, export: Path, answers: Path) -> Any:
    """Even a tokenizer.json is saved anew, as transformers lets the other files override it."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(original, **OWN_FILES_ONLY)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise Refusal(f"its {type(tokenizer).__name__} cannot be saved as a tokenizer.json")
    tokenizer.init_kwargs.pop("max_len", None)  # It is saved as model_max_length.
    saved = export.with_name("tokenizer")
    tokenizer.save_pretrained(saved)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (saved / name).rename(export / name)
    (answers / "tokens.json").write_text(json.dumps({t: tokenizer(t).input_ids for t in TEXTS}))
    return tokenizer


def _load_model(original: Path, head: dict[str, Any]) -> tuple[Any, list[str]]:
    """Returns the model, and those of the head's outputs that it has trained weights for."""
    kind = json.loads((original / "config.json").read_text())["model_type"]
    if kind not in transformers.CONFIG_MAPPING:
        raise Refusal(f"transformers {transformers.__version__} has no model_type {kind!r}")
    config = transformers.AutoConfig.from_pretrained(original, **OWN_FILES_ONLY)
    loader = getattr(transformers, head["loader"])
    if head["loader"] == "AutoModel" and kind in ("t5", "mt5", "umt5"):
        loader = transformers.AutoModelForTextEncoding  # An embedder has no decoder.
    if kind in ("clip", "siglip") and not head["loader"].startswith("Auto"):
        projection = getattr(config, "projection_dim", None)
        config = config.vision_config
        config.projection_dim = projection
    config.use_cache = False
    model, report = loader.from_pretrained(
        original,
        config=config,
        dtype=torch.float32,
        # config.json could otherwise name a kernel, which is code from the hub.
        attn_implementation="eager",
        weights_only=True,
        output_loading_info=True,
        **OWN_FILES_ONLY,
    )
    # transformers fills missing weights at random, and the export would agree with that.
    missing, names = sorted(report["missing_keys"]), head["outputs"]
    if "last_hidden_state" in names and any(key.startswith("pooler.") for key in missing):
        missing = [key for key in missing if not key.startswith("pooler.")]
        names = ["last_hidden_state"]
    if missing:
        raise Refusal(f"it lacks weights that {head['noun']} needs: {', '.join(missing[:5])}")
    return model.eval(), names


def _text_batches(tokenizer: Any, model: Any) -> list[Inputs]:
    """The first is for tracing. It has padding, so that no shortcut leaves the mask out."""
    if tokenizer.pad_token is None:
        raise Refusal("its tokenizer has no pad_token")
    tokenizer.padding_side = "right"
    # RoBERTa's first two positions are not for tokens.
    positions = getattr(model.config, "max_position_embeddings", LONGEST_SAMPLE) - 2
    longest = min(tokenizer.model_max_length, positions, LONGEST_SAMPLE)
    calls = [
        (TEXTS[:2],),
        (TEXTS[:1],),
        (TEXTS[:4], TEXTS[3::-1]),
        ([TEXTS[1] * LONGEST_SAMPLE, TEXTS[2], TEXTS[3]],),
    ]
    options = {"padding": True, "truncation": True, "max_length": longest, "return_tensors": "pt"}
    batches = [tokenizer(*texts, **options) for texts in calls]
    return [{name: each[name] for name in TEXT_INPUTS if name in each} for each in batches]


def _image_batches(original: Path, export: Path) -> list[Inputs]:
    processor = transformers.AutoImageProcessor.from_pretrained(original, **OWN_FILES_ONLY)
    if not (original / "preprocessor_config.json").exists():
        processor.save_pretrained(export)
    # Smooth patches of colour are nearer to a photo than noise is.
    random = np.random.default_rng(0)
    patches = random.integers(0, 256, (len(PICTURES), 6, 8, 3), np.uint8)
    pictures = [
        Image.fromarray(each).resize(size) for each, size in zip(patches, PICTURES, strict=True)
    ]
    return [
        {"pixel_values": processor(group, return_tensors="pt")["pixel_values"]}
        for group in (pictures[:2], pictures[2:3], pictures[3:])
    ]


def _export(model: Any, traced: Inputs, compared: list[Inputs], names: list[str]) -> Any:
    first = next(iter(traced))
    if first == "input_ids":
        axes = {0: "batch", 1: "sequence"}
    elif all(each[first].shape[2:] == traced[first].shape[2:] for each in compared):
        axes = {0: "batch"}  # The runtime makes more of a size that is known.
    else:
        axes = {0: "batch", 2: "height", 3: "width"}
    shapes = {name: dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for name in traced}
    config = OnnxConfig(dynamic_shapes=shapes, opset_version=OPSET)
    program = OnnxExporter().export(model, traced, config=config).program
    graph = program.graph
    kept = [value for value in graph.outputs if value.name in names]
    graph.outputs.clear()
    graph.outputs.extend(kept)
    onnx_ir.passes.common.RemoveUnusedNodesPass()(program)
    # A tokenizer may give token_type_ids to a model that has no use for them.
    for unused in [value for value in graph.inputs if not value.uses()]:
        graph.inputs.remove(unused)
    _name_axes(graph, axes)
    return program


def _name_axes(graph: Any, axes: dict[int, str]) -> None:
    """Replaces the exporter's symbols, such as s72."""
    names = {str(port.shape[at]): name for port in graph.inputs for at, name in axes.items()}
    made = (value for node in graph.all_nodes() for value in node.outputs)
    for value in (*graph.inputs, *made):
        if value.shape is not None:
            value.shape = onnx_ir.Shape([names.get(str(size), size) for size in value.shape])


def _save(program: Any, path: Path) -> None:
    # The exporter's notes hold stack traces, with the paths of this machine.
    onnx_ir.passes.common.ClearMetadataAndDocStringPass()(program)
    size = sum(each.const_value.nbytes for each in program.graph.initializers.values())
    onnx_ir.save(program, path, external_data=f"{path.name}.data" if size > LARGEST_FILE else None)


if __name__ == "__main__":
    # Libraries print to standard output, which must carry only the progress.
    PROGRESS = os.dup(1)
    os.dup2(2, 1)
    folder = Path(sys.argv[1])
    try:
        convert(folder)
    except Refusal as refusal:
        traceback.print_exc()
        (folder / "problem.txt").write_text(str(refusal), errors="replace")
        sys.exit(1)
