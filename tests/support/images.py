"""Calls that send images, and three to send."""

import json

from PIL import Image

from tests.support import models
from tests.support.samples import saved

PLAIN = {"image_processor_type": "ViTImageProcessor", "size": 8, "do_normalize": False}


RED, GREEN, BLUE = (saved(Image.new("RGB", (9, 7), each)) for each in ("#f00", "#0f0", "#00f"))


def serve(api, model, config=PLAIN, **files):
    named = {name.replace("_", "."): content for name, content in files.items()}
    processor = {"preprocessor_config.json": json.dumps(config)} if config else {}
    return api.serve(models.zipped({"model.onnx": model, **processor, **named}))


def send(api, name, *images, **query):
    url = f"/api/sessions/{name}/1"
    if len(images) == 1:
        return api.post(url, content=images[0], params=query)
    files = [("ab"[at % 2], (f"{at}.jpg", each)) for at, each in enumerate(images)]
    return api.post(url, files=files, params=query)


def state(api, name, **settings):
    return api.patch(f"/api/models/{name}/versions/1", json={"image": settings})
