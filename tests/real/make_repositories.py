"""Saves tiny repositories with random weights in the folder that is named.

It runs in the converter's environment, and covers what the real models do not.
"""

import json
import string
import sys
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file

ROOT = Path(sys.argv[1])
SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
SIZES |= {"intermediate_size": 16, "initializer_range": 0.2}
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.ascii_lowercase]
WORDS += [f"##{letter}" for letter in string.ascii_lowercase]
VISION = SIZES | {"image_size": 32, "patch_size": 16}


class Trap:
    """Makes a file when it is unpickled."""

    def __reduce__(self):
        return open, (str(ROOT / "sprung"), "w")


def write(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


def change_config(folder, **changes):
    write(folder / "config.json", json.loads((folder / "config.json").read_text()) | changes)


def text_model(name, loader="AutoModel", kind="bert", shard="1GB", **more):
    sizes = SIZES | {"vocab_size": len(WORDS), "max_position_embeddings": 300, "pad_token_id": 0}
    config = transformers.AutoConfig.for_model(kind, **sizes | more)
    folder = ROOT / name
    getattr(transformers, loader).from_config(config).save_pretrained(folder, max_shard_size=shard)
    (folder / "vocab.txt").write_text("\n".join(WORDS))
    if kind != "bert":
        transformers.BertTokenizer.from_pretrained(folder).save_pretrained(folder)
    inputs = ["input_ids", "attention_mask", *(["token_type_ids"] if kind == "bert" else [])]
    settings = {
        "tokenizer_class": "BertTokenizer",
        "model_input_names": inputs,
        "pad_token": "[PAD]",
    }
    write(folder / "tokenizer_config.json", settings | {"model_max_length": 300})
    return folder


def pickled(folder, **more):
    torch.save(load_file(folder / "model.safetensors") | more, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    return folder


def with_dense(folder):
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Dense": "2_Dense"}
    modules = [{"type": f"sentence_transformers.models.{k}", "path": paths[k]} for k in paths]
    write(folder / "modules.json", modules)
    write(folder / "1_Pooling/config.json", {"pooling_mode": "mean"})
    dense = {"in_features": 16, "out_features": 2, "bias": True}
    dense["activation_function"] = "torch.nn.modules.linear.Identity"
    write(folder / "2_Dense/config.json", dense)
    weights = {"linear.weight": torch.zeros(2, 16), "linear.bias": torch.tensor([3.0, 4.0])}
    torch.save(weights, folder / "2_Dense/pytorch_model.bin")


def image_model(name, model, processor):
    model.save_pretrained(ROOT / name)
    size = {"size": {"height": 32, "width": 32}, "do_center_crop": False}
    write(ROOT / name / "preprocessor_config.json", {"image_processor_type": processor, **size})


torch.manual_seed(0)
with_dense(pickled(text_model("dense")))
pickled(text_model("trap"), trap=Trap())
change_config(text_model("sharded", shard="10KB"), attn_implementation="acme/kernel")
change_config(text_model("headless"), architectures=["BertForTokenClassification"])
change_config(text_model("unknown"), model_type="acme")
(text_model("cut") / "model.safetensors").write_bytes(b"\x10")
text_model("deberta", "AutoModelForSequenceClassification", "deberta-v2", relative_attention=True)
text_model("modernbert", "AutoModelForTokenClassification", "modernbert", num_hidden_layers=2)
with_dense(text_model("t5", "AutoModelForTextEncoding", "t5", d_ff=16, d_kv=8))
with_dense(text_model("qwen", "AutoModelForCausalLM", "qwen3", num_key_value_heads=1, head_dim=8))
vit = transformers.ViTModel(transformers.ViTConfig(**VISION), add_pooling_layer=False)
image_model("vit", vit, "ViTImageProcessor")
towers = {"text_config": SIZES, "vision_config": VISION}
clip = transformers.CLIPModel(transformers.CLIPConfig(**towers, projection_dim=4))
image_model("clip", clip, "CLIPImageProcessor")
siglip = transformers.SiglipModel(transformers.SiglipConfig(**towers))
image_model("siglip", siglip, "SiglipImageProcessor")
