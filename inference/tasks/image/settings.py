"""How a version turns an image into its input: from its preprocessor's file, or as stated."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, NotRequired, TypedDict, cast

from inference.errors import BadRequest, blaming
from inference.schema.option_kinds import Choice, Flag, Group, Number, Numbers, Option, Text
from inference.schema.signature import Port, Signature
from inference.tasks.files import (
    CONFIG,
    MODULES,
    PREPROCESSOR,
    PROCESSOR,
    STATED_SETTINGS,
    Folder,
    ignored_in,
)
from inference.tasks.heads import is_image_embedding
from inference.tasks.image import pooling, preprocessor_config
from inference.tasks.image.preprocessor_config import EDGE, RESAMPLINGS
from inference.tasks.outputs import check_rows, choose_output
from inference.tasks.scores import usual_activation
from inference.tasks.text.embedding.sentence_config import SentenceConfig
from inference.wording import quote_all

LOGITS, BOXES = "logits", "pred_boxes"
USUAL_EMBEDDINGS = ("image_embeds", pooling.POOLER)
RESIZING = {"shortest_edge", "height", "width"}
CROPPING = {"crop_height", "crop_width"}
CHANNEL_COUNTS = {"rgb": 3, "bgr": 3, "grey": 1}
COLOURS: dict[str, Option] = {
    "channels": Choice("By default rgb, or grey for one channel.", tuple(CHANNEL_COUNTS)),
    "rescale": Number("Multiply 0 to 255 by this. 1/255, if no file says."),
    "mean": Numbers("Then subtract this, for each channel or all.", Number(lowest=-1e9), 3),
    "std": Numbers("Then divide by this.", Number(lowest=1e-9), 3),
}
STATED = Group(
    "How an image becomes the model's input. These override the version's files.",
    {
        "shortest_edge": replace(EDGE, help="Resize to this, keeping the proportions, then crop."),
        "height": replace(EDGE, help="Or resize to exactly this. By default, the model's own."),
        "width": EDGE,
        "crop_height": replace(EDGE, help="Then keep the middle. By default, the model's own."),
        "crop_width": EDGE,
        "resample": Choice("Bilinear, if no file says.", tuple(RESAMPLINGS.values())),
        **COLOURS,
        "scores": Choice(
            "By default softmax for an output named logits, and otherwise raw.",
            ("softmax", "sigmoid", "raw"),
        ),
        "output": Text("The output that has the classes' scores, if there are several."),
        "embedding": Text("The output that is an embedding, if its name and the files do not say."),
        "pooling": Choice("How its tokens or places become one vector.", pooling.POOLINGS),
        "normalize": Flag("Scale each embedding to a length of 1."),
    },
)


class InputSettings(TypedDict):
    """How resized pixels become a model's input, in every task that takes images."""

    channels: str
    rescale: float
    mean: list[float]
    std: list[float]
    input: str
    channels_last: bool


class ImageSettings(InputSettings):
    """A version's settings in effect, as they are stored. STATED describes most of them."""

    shortest_edge: NotRequired[int]
    height: NotRequired[int]
    width: NotRequired[int]
    crop_height: int
    crop_width: int
    resample: str
    scores: str
    output: str | None
    embedding: NotRequired[str | None]
    pooling: NotRequired[str | None]  # None if it is needed, and nothing gives it
    unpooled_because: NotRequired[str]
    normalize: NotRequired[bool]
    ignored: list[str]


def resolve(folder: Folder, signature: Signature, stated: Mapping[str, Any]) -> ImageSettings:
    port = image_port(signature)
    from_file, ignored = _from_file(folder, stated)
    settings: dict[str, Any] = {"resample": "bilinear", **from_file, **stated}
    fit_input(settings, port)
    _fit_size(settings, input_size(port), port)
    modules = _from_modules(folder, signature, stated)
    scores, embedding = _outputs(folder, signature, modules | dict(stated))
    in_vain = set() if scores else {"output", "scores"}
    if embedding:
        settings = _pooling(folder, embedding, modules | settings)
    else:
        in_vain |= {"pooling", "normalize"}
    found = {
        "scores": _usual_scores(folder, scores),
        **settings,
        "output": scores and scores.name,
        "embedding": embedding and embedding.name,
        "ignored": ignored + ignored_in(STATED_SETTINGS, sorted(stated.keys() & in_vain)),
    }
    return cast(ImageSettings, found)


def fit_input(settings: dict[str, Any], port: Port) -> None:
    """Completes and checks the InputSettings."""
    assert port.sizes
    is_whole = port.element.kind == "integer"
    usual = {"rescale": 1, "mean": [0], "std": [1]} if is_whole else {"rescale": 1 / 255}
    settings |= usual | settings
    if not {"mean", "std"} <= settings.keys():
        raise BadRequest("state `mean` and `std`; for values from 0 to 1, they are 0 and 1")
    if is_whole and (settings["rescale"], {*settings["mean"]}, {*settings["std"]}) != (1, {0}, {1}):
        raise BadRequest(f"{port.label} is uint8, so it cannot be rescaled or normalised")
    settings |= {"input": port.name, "channels_last": _is_channels_last(port.sizes)}
    _fit_channels(settings, port.sizes[3 if settings["channels_last"] else 1], port)


def input_size(port: Port) -> list[int]:
    """Returns its height and width, with -1 where it takes any."""
    assert port.sizes
    return list(port.sizes[1:3] if _is_channels_last(port.sizes) else port.sizes[2:])


def _is_channels_last(sizes: tuple[int, ...]) -> bool:
    return sizes[3] in (1, 3) and sizes[1] not in (1, 3)


def is_detr(folder: Folder, signature: Signature) -> bool:
    """Says whether it gives boxes, and has a preprocessor's file that is not a classifier's."""
    if BOXES not in signature.outputs:
        return False
    try:
        _from_file(folder, {})
    except BadRequest:
        return True
    return False


def _pooling(folder: Folder, port: Port, given: Mapping[str, Any]) -> dict[str, Any]:
    found = {"pooling": pooling.usual_pooling(folder, port), "normalize": False, **given}
    if found["pooling"] and port.sizes:
        pooling.check_fits(port.sizes, found["pooling"], port.name)
    return found


def _from_modules(
    folder: Folder, signature: Signature, stated: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns what sentence-transformers' files say. Where they are refused, nothing is pooled."""
    if not folder.find(MODULES) or pooling.HIDDEN_STATES not in signature.outputs:
        return {}
    try:
        return STATED.clean(SentenceConfig(folder).image_pooling(), MODULES)
    except BadRequest as error:
        # The version can still give its outputs, so this is no reason to refuse its images.
        return {} if "pooling" in stated else {"pooling": None, "unpooled_because": error.message}


def _outputs(
    folder: Folder, signature: Signature, stated: Mapping[str, Any]
) -> tuple[Port | None, Port | None]:
    """Returns the output that has the classes' scores, and an embedder's embedding."""

    def is_embedding(port: Port) -> bool:
        return port.name == stated.get("embedding") or is_image_embedding(folder, port)

    def is_scores(port: Port) -> bool:
        return pooling.is_row(port.sizes) and not is_embedding(port)

    floats = [port for port in signature.outputs.values() if port.is_floats]
    embeddings = [port.name for port in floats if is_embedding(port)]
    named = None if stated.get("output") in embeddings else stated.get("output")
    scores = choose_output(signature, named, is_scores, [LOGITS])
    if any(map(is_scores, floats)) and "embedding" not in stated:
        return scores, None
    rows = [name for name in embeddings if pooling.is_row(signature.outputs[name].sizes)]
    usual = [*USUAL_EMBEDDINGS, *rows, pooling.HIDDEN_STATES, *embeddings]
    if stated.get("pooling", pooling.UNPOOLED) != pooling.UNPOOLED:
        usual.insert(0, pooling.HIDDEN_STATES)
    elif pooling.has_untrained_pooler(folder):
        usual.insert(usual.index(pooling.POOLER), pooling.HIDDEN_STATES)
    return scores, choose_output(signature, stated.get("embedding"), is_embedding, usual)


def image_port(signature: Signature, filled: Collection[str] = ()) -> Port:
    """`filled` names the other inputs for which the task has values."""
    needed = sorted(signature.required_inputs.difference(filled))
    if len(needed) != 1:
        raise BadRequest(f"an image fills one input, and it needs {quote_all(needed) or 'none'}")
    port = signature.inputs[needed[0]]
    is_pixels = port.element.kind == "float" or port.element.name == "uint8"
    if port.container != "tensor" or len(port.sizes or ()) != 4 or not is_pixels:
        raise BadRequest(f"{port.label} must be floats or uint8 of rank 4, not {port.describe()}")
    check_rows(port)
    return port


def read_preprocessor(
    folder: Folder,
    read: Callable[[Mapping[str, Any], object], dict[str, Any]],
    kinds: Group,
    missing: str,
) -> tuple[dict[str, Any], list[str]]:
    """Returns the file's settings, and entries for the version's `ignored`.

    `missing` says what must be stated to do without a file that is refused, if anything.
    """
    present = [name for name in (PREPROCESSOR, PROCESSOR) if folder.find(name)]
    try:
        file, given = _processor_settings(folder)
        if file not in present:
            return {}, present
        model_type = folder.json(CONFIG).get("model_type")
        with blaming(file):
            found = kinds.clean(read(given, model_type), "its settings")
    except BadRequest as error:
        if not missing:
            return {}, present
        raise BadRequest(f"{error}. To do without it, state {missing}") from None
    unread = [name for name in present if name != file]
    return found, [*unread, *ignored_in(file, preprocessor_config.ignored_keys(given))]


def _processor_settings(folder: Folder) -> tuple[str, dict[str, Any]]:
    """As in transformers, those that are nested in PROCESSOR come before PREPROCESSOR's."""
    nested = folder.json(PROCESSOR).get("image_processor")
    if nested is None:
        return PREPROCESSOR, folder.json(PREPROCESSOR)
    if not isinstance(nested, dict):
        raise BadRequest(f"image_processor, in {PROCESSOR}, must be an object")
    return PROCESSOR, nested


def _from_file(folder: Folder, stated: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    is_enough = stated.keys() >= {"mean", "std", "resample"} and RESIZING & stated.keys()
    missing = "" if is_enough else "a size, resample, mean and std"
    found, ignored = read_preprocessor(folder, preprocessor_config.read, STATED, missing)
    replaced = RESIZING if RESIZING & stated.keys() else set()
    if stated.keys() & {"height", "width"}:
        replaced = RESIZING | CROPPING
    kept = {name: value for name, value in found.items() if name not in replaced}
    return kept, ignored


def _fit_size(settings: dict[str, Any], declared: list[int], port: Port) -> None:
    """Fills in the sizes that are left to the model, and checks that all agree."""
    sides = ("height", "width")
    if "shortest_edge" in settings and settings.keys() & sides:
        raise BadRequest("state `shortest_edge`, or `height` and `width`, and not both")
    for side, own in zip(sides, declared, strict=True):
        resized = settings.get("shortest_edge") or settings.get(side, 0)
        crop = settings.get(f"crop_{side}") or settings.get(side) or max(own, 0)
        if not crop:
            needed = f"crop_{side}" if resized else side
            raise BadRequest(f"{port.label} takes any {side}, so `{needed}` must be stated")
        if own not in (-1, crop):
            raise BadRequest(f"the {side} would be {crop}, and {port.label} is {port.describe()}")
        if crop > (resized or crop):
            raise BadRequest(f"a crop of {crop} from a resized {resized} is not implemented")
        settings[f"crop_{side}"] = crop
        if not resized:
            settings[side] = crop


def _fit_channels(settings: dict[str, Any], declared: int, port: Port) -> None:
    channels = settings.setdefault("channels", "grey" if declared == 1 else "rgb")
    count = CHANNEL_COUNTS[channels]
    if declared not in (-1, count):
        raise BadRequest(f"{channels} has {count} channels, and {port.label} is {port.describe()}")
    for name in ("mean", "std"):
        if len(settings[name]) not in (1, count):
            raise BadRequest(f"`{name}` needs one number, or one for each of {count} channels")


def _usual_scores(folder: Folder, port: Port | None) -> str:
    if port is None or port.name != LOGITS:
        return "raw"
    classes = next(iter((port.sizes or ())[1:]), None)
    activation = usual_activation(folder.json(CONFIG), classes)
    return "raw" if activation == "none" else activation
