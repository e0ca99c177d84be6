"""The ports and files from which these tests make up versions."""

import time

from PIL import Image

from inference.codecs.exchange import Target
from inference.schema.element_types import BY_NAME
from inference.schema.signature import Port, Signature
from tests.support.samples import saved

IDS = Port("input_ids", BY_NAME["int64"], ("N", "S"))
PIXELS = Port("pixels", BY_NAME["float32"], ("N", 3, 8, 8))
HIDDEN = {"last_hidden_state": ("N", "S", 32)}
MEAN = {"pooling": "mean", "normalize": False}
OWN = "sentence_bert_config.json"
PICTURE = saved(Image.new("RGB", (8, 8)))


def signature(port, outputs):
    ports = {name: Port(name, BY_NAME["float32"], shape) for name, shape in outputs.items()}
    return Signature({port.name: port}, ports)


def config(architecture, **more):
    sizes = {"hidden_size": 32, "vocab_size": 99}
    return {"config.json": {"architectures": [architecture], **sizes, **more}}


def target(port, outputs, **task_settings):
    return Target("m", "1", signature(port, outputs), task_settings, is_proved=True)


class Runs:
    """Stands in for a model on the CPU. `answer` is given each run's tensors and output names."""

    on_gpu = False

    def __init__(self, answer, root=None):
        self.run, self.root = answer, root
        self.deadline = time.monotonic() + 60

    def companion(self, name, load):
        return load(self.root / name)
