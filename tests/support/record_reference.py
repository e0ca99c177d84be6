"""make reference: records what sentence-transformers and transformers make of the samples."""

import io
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from sentence_transformers import SentenceTransformer
from transformers import AutoImageProcessor

from tests.support import samples

model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
recorded = {"embeddings": model.encode(samples.TEXTS)}
del model[2]
for pooling in samples.POOLINGS:
    model[1].pooling_mode = pooling
    recorded[pooling] = model.encode(samples.TEXTS[:3])

pictures = [Image.open(io.BytesIO(each)) for each in samples.pictures()]
for name in (*samples.HUB_PROCESSORS, *samples.OWN_PROCESSORS):
    with tempfile.TemporaryDirectory() as folder:
        for file, content in samples.processor_files(name).items():
            Path(folder, file).write_bytes(content)
        processor = AutoImageProcessor.from_pretrained(folder, backend="pil")
    values = processor(pictures, return_tensors="np")
    recorded[name] = values["pixel_values"].ravel()[:: samples.EVERY]
np.savez_compressed(samples.REFERENCE, **recorded)
