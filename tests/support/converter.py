"""Repositories and environments with which a conversion runs without PyTorch."""

import io
import json
import re
import sys
from pathlib import Path

import numpy as np

from ortsite.hub.environment import CONSTRAINTS, REQUIREMENTS, Environment
from ortsite.hub.repository import Repository
from tests.support import models
from tests.support.hub import COMMIT

STAND_IN = Path(__file__).with_name("stand_in_converter.py")


class LocalRepository(Repository):
    def __init__(self, folder, files, commit=COMMIT):
        self.name, self.commit, self.tags, self.files = "acme/model", commit, [], list(files)
        self._folder, self.downloaded = folder / "repository", set()
        models.write(self._folder, {name: encoded(each) for name, each in files.items()})

    def download(self, file):
        self.downloaded.add(file)
        return self._folder / file


def encoded(content):
    return content if isinstance(content, bytes) else json.dumps(content).encode()


def answers(ids, change=0.0, mask=None):
    """What the original of `models.words` gives for these ids, with `change` added."""
    ids, file = np.int64(ids), io.BytesIO()
    hidden = np.stack([ids, np.ones_like(ids)], axis=-1).astype(np.float32) + change
    mask = np.ones_like(ids) if mask is None else np.int64(mask)
    np.savez(file, input_ids=ids, attention_mask=mask, last_hidden_state=hidden)
    return file.getvalue()


def embedder(written=(), shape=("N", "S")):
    """The repository of a text embedder. `written` overrides what the converter writes for it."""
    words = models.words(shape=shape)
    export = {
        "export/model.onnx": words["model.onnx"],
        "export/tokenizer.json": words["tokenizer.json"],
        "answers/tokens.json": encoded({"a e": [1, 5]}),
        "answers/0.npz": answers([[1, 2]]),
        "answers/1.npz": answers([[1, 2, 3], [4, 5, 6]]),
    }
    return models.sentence_files() | {
        "config.json": encoded({"model_type": "bert", "max_position_embeddings": 8}),
        "vocab.txt": b"a\n",
        "modeling.py": b"",
        "model.safetensors": models.zipped(export | dict(written)),
    }


def installed(folder):
    """An environment that is whole, and whose Python runs the stand-in."""
    environment, root = Environment(folder), folder / "environment"
    script = f'#!/bin/sh\nexec "{sys.executable}" -I -S "{STAND_IN}" "$@"\n'
    models.write(root, {"bin/python": script.encode(), "installed": environment.edition.encode()})
    (root / "bin" / "python").chmod(0o755)
    return environment


def package_index(folder):
    """Has a stand-in for each pinned package. Returns the variables that keep pip to these."""
    pins = dict(re.findall(r"^([\w-]+)==(\S+)", CONSTRAINTS.read_text(), re.MULTILINE))
    names = re.findall(r"^[\w-]+", REQUIREMENTS.read_text(), re.MULTILINE)
    others = [("torch", f"{pins['torch']}+cpu"), ("transformers", "999")]
    modules = {f"{name}.py": STAND_IN.read_bytes() for name in ("numpy", "torch", "transformers")}
    for name, version in [*((name, pins[name]) for name in names), *others]:
        about = {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }
        files = {f"{name}-{version}.dist-info/{each}": about[each].encode() for each in about}
        wheel = models.zipped(files | (modules if name == "torch" else {}))
        models.write(folder, {f"{name}-{version}-py3-none-any.whl": wheel})
    return {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder), "PIP_CONFIG_FILE": "/dev/null"}
