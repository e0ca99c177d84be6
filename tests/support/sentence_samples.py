"""The variants of all-MiniLM-L6-v2 whose embeddings `make reference` has recorded.

Each has the model's own transformer, and other files for what comes before and after it.
"""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from tests.support import samples

REFERENCE = Path(__file__).parents[1] / "data" / "sentences.npz"
TEXTS = [samples.TEXTS[at] for at in (1, 2, 3, 7, 9, 11)]
EVERY = 8  # Of an embedding's values, every so-manyth is recorded.
PROMPTS = {"query": "Find passages\nabout: ", "document": "passage: ", "glued": "un"}
E5_PROMPTS = {"query": "query: ", "passage": "passage: "}
WIDTH = 384


def _json(value):
    return json.dumps(value).encode()


def dense(path, inputs, outputs, activation="activation.Tanh", bias=True, residual=False):
    """The files of a Dense module, with seeded weights."""
    random = np.random.RandomState(inputs + outputs)  # Its stream is the same in every NumPy.
    shapes = {"linear.weight": (outputs, inputs)}
    if bias:
        shapes["linear.bias"] = (outputs,)
    if residual and inputs != outputs:
        shapes["residual.weight"] = (outputs, inputs)
    weights = {name: np.float32(random.normal(0, 0.1, shape)) for name, shape in shapes.items()}
    config = {"in_features": inputs, "out_features": outputs, "bias": bias}
    config |= {"activation_function": f"torch.nn.modules.{activation}", "use_residual": residual}
    return {f"{path}/config.json": _json(config), f"{path}/model.safetensors": save(weights)}


def files(mode="mean", layers=(), normalize=False, include_prompt=True, default=None):
    kinds = ["Transformer", "Pooling", *["Dense"] * len(layers), *["Normalize"] * normalize]
    modules = [
        {
            "idx": at,
            "name": str(at),
            "path": f"{at}_{kind}" if at else "",
            "type": f"sentence_transformers.models.{kind}",
        }
        for at, kind in enumerate(kinds)
    ]
    pooling = {"embedding_dimension": WIDTH, "pooling_mode": mode, "include_prompt": include_prompt}
    made = {
        "modules.json": _json(modules),
        "1_Pooling/config.json": _json(pooling),
        "config_sentence_transformers.json": _json(
            {"prompts": PROMPTS, "default_prompt_name": default}
        ),
    }
    for at, layer in enumerate(layers, 2):
        made |= dense(f"{at}_Dense", *layer)
    return made


# As in EmbeddingGemma, and then with every other activation and both kinds of residual.
TWO_LAYERS = [(WIDTH, 512, "linear.Identity", False), (512, 128, "linear.Identity", False)]
MIXED_LAYERS = [
    (WIDTH, 96, "activation.GELU", True, True),
    (96, 96, "activation.ReLU", True, True),
    (96, 80, "activation.SiLU"),
    (80, 64, "activation.Sigmoid"),
]
VARIANTS = {
    "prompts": {"normalize": True, "default": "document"},
    "dense": {"mode": "cls", "layers": [(WIDTH, 256)], "normalize": True},
    "two dense": {"layers": TWO_LAYERS, "normalize": True},
    "mixed dense": {"layers": MIXED_LAYERS},
    "without the prompt": {"include_prompt": False},
}
# By name: the variant, the request's fields, and any pooling that is stated.
CASES = {
    "default": ("prompts", {}, None),
    "named": ("prompts", {"prompt_name": "glued"}, None),
    "query": ("prompts", {"input_type": "query"}, None),
    "document": ("prompts", {"input_type": "document"}, None),
    "dimensions": ("prompts", {"dimensions": 100}, None),
    "dense": ("dense", {}, None),
    "two dense": ("two dense", {"input_type": "query", "dimensions": 64}, None),
    "mixed dense": ("mixed dense", {}, None),
    "no prompt to leave out": ("without the prompt", {}, None),
    **{
        f"{mode} without the prompt": ("without the prompt", {"prompt_name": "query"}, mode)
        for mode in ("mean", *samples.POOLINGS)
    },
}
