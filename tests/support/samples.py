"""The texts and images whose right results `make reference` has recorded."""

import io
import json
from importlib.resources import files
from pathlib import Path

from huggingface_hub import hf_hub_download
from PIL import Image

REFERENCE = Path(__file__).parents[1] / "data" / "reference.npz"
EVERY = 211  # Of an image's values, every so-manyth is recorded.

TEXTS = [
    "Hello",
    "The ferry leaves at six, unless the fog comes in first.",
    "Příliš žluťoučký kůň úpěl ďábelské ódy.",
    "明日の天気は晴れのち曇りでしょう。",
    "Паром отходит в шесть.",
    "تغادر العبارة في السادسة",
    "नाव छह बजे निकलती है",
    "emoji 😀, a tab\t, a line\r\nand a [SEP] in the middle",
    "  UPPER case, with space around it  ",
    "",
    "A long report on tides, harbours and the timetable of the winter ferry. " * 12,
    "Far too long, so that it must be cut. " * 40,
]
POOLINGS = ("cls", "max", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")

HUB_PROCESSORS = ("microsoft/resnet-18", "google/vit-base-patch16-224", "facebook/dinov2-small")
_KINDS = ("Bit", "CLIP", "ConvNext", "DeiT", "MobileNetV1", "MobileNetV2", "Siglip", "ViT")
OWN_PROCESSORS = {
    **{kind: {"image_processor_type": f"{kind}ImageProcessor"} for kind in _KINDS},
    **{
        f"{kind}, old": {"feature_extractor_type": f"{kind}FeatureExtractor", "size": 230}
        for kind in ("CLIP", "DeiT", "ViT")
    },
    "oblong": {
        "image_processor_type": "ViTImageProcessor",
        "size": {"height": 97, "width": 161},
        "resample": 1,
        "do_normalize": False,
    },
}


def processor_files(name):
    if name in OWN_PROCESSORS:
        return {"preprocessor_config.json": json.dumps(OWN_PROCESSORS[name]).encode()}
    names = ("preprocessor_config.json", "config.json")
    return {each: Path(hf_hub_download(name, each)).read_bytes() for each in names}


def saved(image, kind="PNG", **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def pictures():
    """Wide, tall, and smaller than any model's input."""
    content = files("sklearn.datasets.images").joinpath("china.jpg").read_bytes()
    wide = Image.open(io.BytesIO(content))
    return [content, saved(wide.crop((100, 0, 333, 427))), saved(wide.crop((200, 200, 261, 247)))]
