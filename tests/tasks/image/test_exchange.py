import json

import numpy as np
import pytest

from inference.errors import BadRequest
from inference.tasks.image.task import IMAGE
from tests.tasks.versions import (
    PICTURE,
    PIXELS,
    Runs,
    target,
)


def test_an_image_s_scores_and_embedding_must_be_numbers(image):
    outputs = {"logits": ("N", 2)}
    stored_earlier = {key: each for key, each in image(outputs).items() if key != "embedding"}
    earlier = target(PIXELS, outputs, image=stored_earlier)
    ranking = IMAGE.decode_files(earlier, [PICTURE] * 2, {"top": 1})
    reply = json.loads(ranking.encode([np.float32([[0, 1], [1, -np.inf]])]))
    assert reply["predictions"][1][0]["index"] == 0
    for value in (np.nan, np.inf):
        with pytest.raises(BadRequest, match="image 1: its scores have NaN"):
            ranking.encode([np.float32([[0, 1], [1, value]])])
    outputs = {"embedding": ("N", 2)}
    embedding = IMAGE.decode_files(target(PIXELS, outputs, image=image(outputs)), [PICTURE], {})
    with pytest.raises(BadRequest, match="image 0: the model's embedding has NaN"):
        embedding.run(Runs(lambda tensors, names: [np.float32([[1, np.nan]])]))
