"""What every text task reads and checks of a version: its inputs, its limit and its tokenizer."""

from inference.errors import BadRequest, blaming
from inference.schema.option_kinds import Whole
from inference.schema.signature import Signature
from inference.tasks import files
from inference.tasks.files import Folder, ignored_in
from inference.tasks.outputs import check_rows
from inference.tasks.text.tokens import Side
from inference.wording import quote_all

MAX_TOKENS = Whole("The longest text that the model takes.", 3, 2**20)
INPUTS = ("input_ids", "attention_mask", "token_type_ids", "position_ids")
CHECK = "inference.tasks.text.tokenizer_config:check"
CHECK_SECONDS = 120
CHECK_MEMORY = 2 * 2**30
# These number their positions from 2, and so take two tokens fewer than they have positions.
LATE_POSITIONS = ("roberta", "xlm-roberta", "camembert", "mpnet", "longformer", "data2vec-text")


def check_inputs(signature: Signature) -> None:
    if others := sorted(signature.required_inputs - {*INPUTS}):
        raise BadRequest(f"text gives only {quote_all(INPUTS)}, and it needs {quote_all(others)}")
    if "input_ids" not in signature.inputs:
        raise BadRequest("it has no input 'input_ids'")
    for port in (signature.inputs[name] for name in INPUTS if name in signature.inputs):
        is_whole = port.element.name in ("int32", "int64") or port.name == "attention_mask"
        if port.container != "tensor" or len(port.sizes or ()) != 2 or not is_whole:
            raise BadRequest(f"{port.label} must be integers of rank 2, and is {port.describe()}")
    check_rows(signature.inputs["input_ids"])


def token_limit(folder: Folder, own: int = 0) -> int:
    """Returns `own`, or else the limit in transformers' files, or else 0.

    tokenizer.json's own length is left over from whoever last used it, so it does not count.
    """
    if own:
        return own
    config = folder.json(files.CONFIG)
    positions = config.get("max_position_embeddings")
    if type(positions) is int and config.get("model_type") in LATE_POSITIONS:
        positions -= 2
    limits = (folder.json(files.TOKENIZER_CONFIG).get("model_max_length"), positions)
    known = (each for each in limits if type(each) is int)  # Some write 1e30 for "unknown".
    return min((each for each in known if 0 < each <= MAX_TOKENS.highest), default=0)


def check_tokenizer(folder: Folder, needs_offsets: bool = False) -> list[str]:
    """Loads it in a child process, and returns entries for the version's `ignored`."""
    arguments = {
        "path": str(folder.root / (folder.find(files.TOKENIZER) or files.TOKENIZER)),
        "config": folder.json(files.TOKENIZER_CONFIG),
        "needs_offsets": needs_offsets,
    }
    with blaming(files.TOKENIZER):
        checked = folder.examine(CHECK, arguments, CHECK_SECONDS, CHECK_MEMORY)
    return ignored_in(files.TOKENIZER_CONFIG, checked["ignored"])


def fixed_width(signature: Signature) -> int:
    """Returns the number of tokens that each row must have, or 0 if it may have any."""
    return max((signature.inputs["input_ids"].sizes or ())[1], 0)


def truncation_side(folder: Folder) -> Side:
    is_left = folder.json(files.TOKENIZER_CONFIG).get("truncation_side") == "left"
    return "left" if is_left else "right"
