import json

import pytest

from inference.tasks.files import Folder
from inference.tasks.table import detect
from tests.support import models
from tests.tasks.versions import HIDDEN, IDS, PIXELS, signature


@pytest.fixture
def settings(tmp_path_factory):
    def settings(kind, port, outputs, files, stated):
        contents = {
            name: each if isinstance(each, bytes) else json.dumps(each).encode()
            for name, each in files.items()
        }
        root = models.write(tmp_path_factory.mktemp("version"), contents)
        folder = Folder(root, "model.onnx", files)
        return detect(folder, signature(port, outputs), {kind: stated})[kind] | {"root": root}

    return settings


@pytest.fixture
def text(settings):
    return lambda files, outputs=HIDDEN, **stated: settings(
        "text", IDS, outputs, models.words() | files, stated
    )


@pytest.fixture
def image(settings):
    return lambda outputs, files=None, **stated: settings(
        "image", PIXELS, outputs, files or {}, {"mean": [0], "std": [1], **stated}
    )
