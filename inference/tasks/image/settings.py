"""How a version turns an image into its input: from its preprocessor's file, or as stated."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NotRequired, TypedDict, cast

from inference.errors import BadRequest, blaming
from inference.schema.option_kinds import Choice, Group, Number, Numbers, Text
from inference.schema.signature import Port, Signature
from inference.tasks.files import CONFIG, PREPROCESSOR, STATED_SETTINGS, Folder, ignored_in
from inference.tasks.heads import is_image_embedding
from inference.tasks.image import preprocessor_config
from inference.tasks.image.preprocessor_config import EDGE, RESAMPLINGS
from inference.tasks.outputs import check_rows, choose_output
from inference.wording import quote_all

LOGITS = "logits"
PROCESSOR = "processor_config.json"  # It may hold image settings too, which we do not read.
USUAL_EMBEDDINGS = ("image_embeds", "pooler_output")
RESIZING = {"shortest_edge", "height", "width"}
CROPPING = {"crop_height", "crop_width"}
CHANNEL_COUNTS = {"rgb": 3, "bgr": 3, "grey": 1}


STATED = Group(
    "How an image becomes the model's input. These override the version's files.",
    {
        "shortest_edge": replace(EDGE, help="Resize to this, keeping the proportions, then crop."),
        "height": replace(EDGE, help="Or resize to exactly this. By default, the model's own."),
        "width": EDGE,
        "crop_height": replace(EDGE, help="Then keep the middle. By default, the model's own."),
        "crop_width": EDGE,
        "resample": Choice("Bilinear, if no file says.", tuple(RESAMPLINGS.values())),
        "channels": Choice("By default rgb, or grey for one channel.", tuple(CHANNEL_COUNTS)),
        "rescale": Number("Multiply 0 to 255 by this. 1/255, if no file says."),
        "mean": Numbers("Then subtract this, for each channel or all.", Number(lowest=-1e9), 3),
        "std": Numbers("Then divide by this.", Number(lowest=1e-9), 3),
        "scores": Choice(
            "By default softmax for an output named logits, and otherwise raw.",
            ("softmax", "sigmoid", "raw"),
        ),
        "output": Text("The output that has the classes' scores, if there are several."),
        "embedding": Text("The output that is an embedding, if its name and the files do not say."),
    },
)


class ImageSettings(TypedDict):
    """A version's settings in effect, as they are stored. STATED describes most of them."""

    shortest_edge: NotRequired[int]
    height: NotRequired[int]
    width: NotRequired[int]
    crop_height: int
    crop_width: int
    resample: str
    channels: str
    rescale: float
    mean: list[float]
    std: list[float]
    scores: str
    output: str | None
    embedding: NotRequired[str | None]
    input: str
    channels_last: bool
    ignored: list[str]


def resolve(folder: Folder, signature: Signature, stated: Mapping[str, Any]) -> ImageSettings:
    port = _image_port(signature)
    assert port.sizes
    check_rows(port)
    is_whole = port.element.kind == "integer"
    settings: dict[str, Any] = {"resample": "bilinear", "rescale": 1 if is_whole else 1 / 255}
    settings |= {"mean": [0], "std": [1]} if is_whole else {}
    from_file, ignored = _from_file(folder, stated)
    settings |= {**from_file, **stated}
    if not {"mean", "std"} <= settings.keys():
        raise BadRequest("state `mean` and `std`; for values from 0 to 1, they are 0 and 1")
    if is_whole and (settings["rescale"], {*settings["mean"]}, {*settings["std"]}) != (1, {0}, {1}):
        raise BadRequest(f"{port.label} is uint8, so it cannot be rescaled or normalised")
    is_channels_last = port.sizes[3] in (1, 3) and port.sizes[1] not in (1, 3)
    channels, *size = (port.sizes[axis] for axis in ((3, 1, 2) if is_channels_last else (1, 2, 3)))
    _fit_size(settings, size, port)
    _fit_channels(settings, channels, port)
    scores, embedding = _outputs(folder, signature, stated)
    if folder.find(PROCESSOR):
        ignored.append(PROCESSOR)
    if scores is None:
        ignored += ignored_in(STATED_SETTINGS, sorted(stated.keys() & {"output", "scores"}))
    found = {
        "scores": _usual_scores(folder, scores),
        **settings,
        "input": port.name,
        "channels_last": is_channels_last,
        "output": scores and scores.name,
        "embedding": embedding and embedding.name,
        "ignored": ignored,
    }
    return cast(ImageSettings, found)


def _outputs(
    folder: Folder, signature: Signature, stated: Mapping[str, Any]
) -> tuple[Port | None, Port | None]:
    """Returns the output that has the classes' scores, and an embedder's embedding."""

    def is_embedding(port: Port) -> bool:
        return port.name == stated.get("embedding") or is_image_embedding(folder, port)

    def is_scores(port: Port) -> bool:
        return _is_row_of_scores(port) and not is_embedding(port)

    floats = [port for port in signature.outputs.values() if port.is_floats]
    embeddings = [port.name for port in floats if is_embedding(port)]
    named = None if stated.get("output") in embeddings else stated.get("output")
    scores = choose_output(signature, named, is_scores, [LOGITS])
    if any(map(is_scores, floats)) and "embedding" not in stated:
        return scores, None
    rows = [name for name in embeddings if _is_row_of_scores(signature.outputs[name])]
    usual = [*USUAL_EMBEDDINGS, *rows, *embeddings]
    return scores, choose_output(signature, stated.get("embedding"), is_embedding, usual)


def _image_port(signature: Signature) -> Port:
    if len(signature.required_inputs) != 1:
        names = quote_all(sorted(signature.required_inputs))
        raise BadRequest(f"an image fills one input, and it needs {names or 'none'}")
    port = signature.inputs[min(signature.required_inputs)]
    is_pixels = port.element.kind == "float" or port.element.name == "uint8"
    if port.container != "tensor" or len(port.sizes or ()) != 4 or not is_pixels:
        raise BadRequest(f"{port.label} must be floats or uint8 of rank 4, not {port.describe()}")
    return port


def _from_file(folder: Folder, stated: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Returns the file's settings, and entries for the version's `ignored`."""
    if not folder.find(PREPROCESSOR):
        return {}, []
    try:
        given, model_type = folder.json(PREPROCESSOR), folder.json(CONFIG).get("model_type")
        with blaming(PREPROCESSOR):
            found = STATED.clean(preprocessor_config.read(given, model_type), "its settings")
    except BadRequest as error:
        if stated.keys() >= {"mean", "std", "resample"} and RESIZING & stated.keys():
            return {}, [PREPROCESSOR]
        raise BadRequest(
            f"{error}. To do without it, state a size, resample, mean and std"
        ) from None
    replaced = RESIZING if RESIZING & stated.keys() else set()
    if stated.keys() & {"height", "width"}:
        replaced = RESIZING | CROPPING
    kept = {name: value for name, value in found.items() if name not in replaced}
    return kept, ignored_in(PREPROCESSOR, preprocessor_config.ignored_keys(given))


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


def _is_row_of_scores(port: Port) -> bool:
    return port.sizes is None or (len(port.sizes) > 1 and {*port.sizes[2:]} <= {1})


def _usual_scores(folder: Folder, port: Port | None) -> str:
    """Chooses as transformers' pipeline does."""
    if port is None or port.name != LOGITS:
        return "raw"
    problem = folder.json(CONFIG).get("problem_type")
    if problem == "regression":
        return "raw"
    is_one_class = (port.sizes or ())[1:2] == (1,)
    return "sigmoid" if problem == "multi_label_classification" or is_one_class else "softmax"
