"""Exports tiny models with random weights, as material for the batching proof.

It needs torch, transformers and onnxscript, which the project does not. Name each file to make as
MODEL-ATTENTION-EXPORTER-OPSET:

    python export.py FOLDER bert-sdpa-dynamo-18 mpnet-eager-torchscript-14

The files here were made with torch 2.13. Those of opset 14 used transformers 4.46, and the others
transformers 5, which builds its attention masks quite differently.
"""

import lzma
import os
import sys
import tempfile
from pathlib import Path

os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

import onnx
import torch
import transformers

SIZES = {
    "hidden_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 12,
    "vocab_size": 16,
    "max_position_embeddings": 80,
    "initializer_range": 0.5,
}
TEXT = ("input_ids", "attention_mask")
IMAGE = ("pixel_values",)
PATCHES = {"image_size": 8, "patch_size": 4}

# The head, the inputs and any further configuration, by model type.
MODELS = {
    "bert": ("ForSequenceClassification", (*TEXT, "token_type_ids"), {}),
    "distilbert": ("ForTokenClassification", TEXT, {"hidden_dim": 12}),
    "roberta": ("ForSequenceClassification", TEXT, {}),
    "xlm-roberta": ("ForTokenClassification", TEXT, {}),
    "mpnet": ("", TEXT, {}),
    "albert": ("", TEXT, {"embedding_size": 4}),
    "electra": ("ForQuestionAnswering", TEXT, {"embedding_size": 4}),
    "deberta-v2": ("", TEXT, {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]}),
    "gpt2": ("ForCausalLM", TEXT, {"use_cache": False}),
    "llama": ("", TEXT, {"use_cache": False, "num_key_value_heads": 1}),
    "vit": ("ForImageClassification", IMAGE, PATCHES),
    "dinov2": ("", IMAGE, PATCHES),
    "convnext": ("", IMAGE, {"hidden_sizes": [4], "depths": [1], "num_stages": 1}),
    "resnet": ("ForImageClassification", IMAGE, {"hidden_sizes": [8], "depths": [1]}),
}


class FirstOutput(torch.nn.Module):
    def __init__(self, model, names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def export(name, path):
    kind, attention, exporter, opset = name.rsplit("-", 3)
    head, names, more = MODELS[kind]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES, **more)
    factory = getattr(transformers, f"AutoModel{head}")
    model = FirstOutput(factory.from_config(config, attn_implementation=attention), names).eval()
    if names == IMAGE:
        inputs, axes = (torch.rand(3, 3, 8, 8),), {0: "batch"}
    else:
        # The mask has a zero, so that tracing does not take a shortcut that leaves it out.
        inputs = tuple(torch.ones(3, 5, dtype=torch.int64).tril(2) for _ in names)
        axes = {0: "batch", 1: "sequence"}
    if exporter == "dynamo":
        dynamic = {"dynamo": True, "dynamic_shapes": (tuple(axes for _ in names),)}
    else:
        dynamic = {"dynamo": False, "dynamic_axes": dict.fromkeys(names, axes)}
    torch.onnx.export(
        model,
        inputs,
        path,
        input_names=list(names),
        output_names=["output"],
        opset_version=int(opset),
        **dynamic,
    )
    exported = onnx.load(path)
    for node in exported.graph.node:
        # These hold stack traces, with the paths of the exporting machine.
        node.ClearField("metadata_props")
        node.ClearField("doc_string")
    exported.graph.ClearField("metadata_props")
    return exported.SerializeToString()


if __name__ == "__main__":
    folder, *wanted = sys.argv[1:]
    for name in wanted:
        with tempfile.TemporaryDirectory() as scratch:
            content = export(name, f"{scratch}/model.onnx")
        (Path(folder) / f"{name}.onnx.xz").write_bytes(lzma.compress(content))
