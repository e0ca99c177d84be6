"""From a vector for each part of an image to one for the whole, as the model's family does it."""

from collections.abc import Sequence

import numpy as np

from inference.errors import BadRequest
from inference.schema.element_types import Array
from inference.schema.signature import Port
from inference.tasks.files import Folder
from inference.tasks.heads import read_config
from inference.wording import quote

UNPOOLED = "none"
POOLINGS = ("cls", "mean", "max", UNPOOLED)
HIDDEN_STATES, POOLER = "last_hidden_state", "pooler_output"
# Only these are known to need nothing more. CLIP and ConvNeXt, for example, have a layer after it.
BY_MODEL_TYPE = {
    **dict.fromkeys(("deit", "dinov2", "dinov2_with_registers", "dinov3_vit", "vit"), "cls"),
    **dict.fromkeys(("bit", "mobilenet_v1", "mobilenet_v2", "regnet", "resnet"), "mean"),
    **dict.fromkeys(("swin", "swinv2"), "mean"),
}
# Their pooler has weights, which a checkpoint with a head lacks and an exporter fills at random.
WITH_TRAINED_POOLER = {"vit": "ViTModel", "deit": "DeiTModel"}


def is_row(sizes: Sequence[int] | None) -> bool:
    """Says whether that shape has one vector for each image, or may have."""
    return sizes is None or (len(sizes) > 1 and {*sizes[2:]} <= {1})


def has_untrained_pooler(folder: Folder) -> bool:
    config = read_config(folder)
    bare, names = (
        WITH_TRAINED_POOLER.get(str(config.get("model_type"))),
        config.get("architectures"),
    )
    return bool(bare and isinstance(names, list) and names and bare not in names)


def usual_pooling(folder: Folder, port: Port) -> str | None:
    """Returns None if the files do not say."""
    if is_row(port.sizes):
        return UNPOOLED
    known = BY_MODEL_TYPE.get(str(read_config(folder).get("model_type")))
    return known if port.name == HIDDEN_STATES else None


def check_fits(sizes: Sequence[int], pooling: str, name: str) -> None:
    """A transformer gives [images, tokens, width], and a convolution [images, width, y, x]."""
    ranks = (3,) if pooling == "cls" else (3, 4)
    if not (is_row(sizes) if pooling == UNPOOLED else len(sizes) in ranks):
        raise BadRequest(
            f"the pooling {pooling!r} does not suit output {quote(name)}, whose shape is "
            f"{list(sizes)}; state `pooling` or `embedding` in the version's image settings"
        )


def pool(output: Array, pooling: str, name: str) -> Array:
    check_fits(output.shape, pooling, name)
    if pooling == UNPOOLED:
        return output.reshape(len(output), -1)
    if pooling == "cls":
        return output[:, 0].copy()  # A view would keep every token in memory.
    axes = (1,) if output.ndim == 3 else (2, 3)
    return np.asarray(output.mean(axes) if pooling == "mean" else output.max(axes))
