"""make reference: records sentence-transformers' embeddings with prompts and Dense modules."""

import tempfile
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer

from tests.support import sentence_samples as samples

TEXTS, EVERY = samples.TEXTS, samples.EVERY
original, recorded = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2"), {}
for case, (variant, fields, mode) in samples.CASES.items():
    with tempfile.TemporaryDirectory() as folder:
        original.save(folder, create_model_card=False)
        options = samples.VARIANTS[variant] | ({"mode": mode} if mode else {})
        for name, content in samples.files(**options).items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_bytes(content)
        model = SentenceTransformer(folder)
        encode = getattr(model, f"encode_{fields.get('input_type')}", model.encode)
        recorded[case] = encode(
            TEXTS,
            prompt_name=fields.get("prompt_name"),
            truncate_dim=fields.get("dimensions"),
            normalize_embeddings="dimensions" in fields,
        )[:, ::EVERY]

tokens = original.encode(TEXTS[0], output_value="token_embeddings")
recorded["tokens"] = tokens.numpy()[:, ::EVERY]
original.tokenizer.truncation_side = "left"
recorded["left"] = original.encode("A start that is cut off. " + TEXTS[-1] + "The end.")[::EVERY]

e5 = SentenceTransformer("intfloat/e5-small-v2", prompts=samples.E5_PROMPTS)
for name in samples.E5_PROMPTS:
    recorded[f"e5 {name}"] = e5.encode([*TEXTS, TEXTS[-1] * 2], prompt_name=name)[:, ::EVERY]
np.savez_compressed(samples.REFERENCE, **recorded)
