"""Operators on images and signals, which take axis 0 to be the samples and axis 1 the channels."""

import math
from collections.abc import Sequence

from inference.engine.batching.errors import MIXES_ROWS, NodeUnproved
from inference.engine.batching.nodes import MICROSOFT, Node, Rule
from inference.engine.batching.sizes import ONE, Size, derived, size, unknown
from inference.engine.batching.values import Tensor

WINDOW = "auto_pad dilations kernel_shape pads strides"
# With a scale of 1, these leave every index as it is.
EXACT_COORDINATES = (
    *(b"align_corners", b"asymmetric", b"half_pixel", b"half_pixel_symmetric"),
    b"pytorch_half_pixel",
)


def _window_counts(node: Node, x: Tensor, kernel: Sequence[Size]) -> list[Size]:
    """Returns how many windows fit along each spatial axis."""
    count = x.rank - 2
    strides = node.attribute("strides") or [1] * count
    dilations = node.attribute("dilations") or [1] * count
    pads = node.attribute("pads") or [0] * 2 * count
    padding = node.attribute("auto_pad", b"NOTSET")
    counts = []
    for axis, (length, stride) in enumerate(zip(x.shape[2:], strides, strict=True)):
        margins = pads[axis] + pads[axis + count]
        if padding.startswith(b"SAME") and dilations[axis] == 1:
            room = length - 1
        elif padding == b"NOTSET" or (padding == b"VALID" and not margins):
            room = length + margins - (kernel[axis] - 1) * dilations[axis] - 1
        else:
            room = unknown(-math.inf)
        if node.attribute("ceil_mode", 0):
            # Releases differ on a last window that would begin in the padding or past it.
            if padding != b"NOTSET" or (kernel[axis] - pads[axis + count] - stride).least < 0:
                room = unknown(-math.inf)
            room += stride - 1
        counts.append(_steps(node, room, stride))
    return counts


def _steps(node: Node, room: Size, stride: int) -> Size:
    if room.least < 0:
        # Operators differ on a window that is larger than its input.
        return derived(node.operator, room, stride, node.attribute("ceil_mode", 0))
    if room.number is not None:
        return size(room.number // stride + 1)
    return _part(room, size(stride)) + 1


def convolve(node: Node, weights: Tensor) -> Tensor:
    x = node.batch_first(0, least_rank=3)
    return x.with_shape([x.shape[0], weights.shape[0], *_window_counts(node, x, weights.shape[2:])])


def convolution(node: Node) -> Tensor:
    node.require_shared(1)
    return convolve(node, node.shared(1))


def transposed_convolution(node: Node) -> Tensor:
    x = node.batch_first(0, least_rank=3)
    node.require_shared(1)
    channels = node.shared(1).shape[1] * node.attribute("group", 1)
    return x.with_shape([x.shape[0], channels, *(unknown() for _ in x.shape[2:])])


def pool(node: Node) -> Tensor:
    """MaxPool's second output is left out, since its indices count from the batch's start."""
    x = node.batch_first(0, least_rank=3)
    kernel = [size(length) for length in node.attribute("kernel_shape")]
    return x.with_shape([*x.shape[:2], *_window_counts(node, x, kernel)])


def global_pool(node: Node) -> Tensor:
    x = node.batch_first(0, least_rank=3)
    return x.resized(dict.fromkeys(range(2, x.rank), ONE))


def move_blocks(node: Node) -> Tensor:
    x, block = node.batch_first(0, least_rank=4), size(node.attribute("blocksize"))
    samples, channels, height, width = x.shape
    if node.operator == "DepthToSpace":
        return x.with_shape(
            [samples, _part(channels, block * block), height * block, width * block]
        )
    return x.with_shape(
        [samples, channels * block * block, _part(height, block), _part(width, block)]
    )


def _part(whole: Size, parts: Size) -> Size:
    return whole.divided_by(parts) or derived("div", whole, parts)


def grid_sample(node: Node) -> Tensor:
    x, grid = node.batch_first(0, least_rank=3), node.batch_first(1, least_rank=3)
    x.require_aligned(grid, 0)
    return x.with_shape([*x.shape[:2], *grid.shape[1:-1]])


def resize(node: Node) -> Tensor:
    x = node.tensor(0)
    axes = [x.position(axis) for axis in node.attribute("axes") or range(x.rank)]
    if node.attribute("keep_aspect_ratio_policy", b"stretch") != b"stretch":
        raise NodeUnproved("keeps an aspect ratio, which may scale the batch axis")
    if node.attribute("coordinate_transformation_mode", b"half_pixel") not in EXACT_COORDINATES:
        raise NodeUnproved("maps coordinates in a way that may shift the batch axis")
    # With fewer axes the runtime interpolates along all of them, and although the next row's
    # weight is zero, a NaN in it would spread.
    interpolates = node.attribute("mode", b"nearest") != b"nearest"
    if interpolates and x.axis is not None and (x.axis != 0 or x.rank < 4):
        raise NodeUnproved(MIXES_ROWS)
    lengths = node.sizes(3) or _scaled(node, [x.shape[axis] for axis in axes])
    result = x.resized(dict(zip(axes, lengths, strict=True)))
    if x.axis is not None and result.shape[x.axis] != x.shape[x.axis]:
        raise NodeUnproved(MIXES_ROWS)
    return result


def _scaled(node: Node, lengths: Sequence[Size]) -> list[Size]:
    scales = node.attribute("scales") or node.shared(1 if node.opset < 11 else 2).floats
    scaled = []
    for length, scale in zip(lengths, scales or [math.nan] * len(lengths), strict=True):
        if scale != 1 and length.counts_rows:
            raise NodeUnproved(MIXES_ROWS)
        scaled.append(length * int(scale) if scale.is_integer() else unknown())
    return scaled


def short_time_fourier_transform(node: Node) -> Tensor:
    signal = node.batch_first(0)
    node.require_shared(1)
    return signal.with_shape([signal.shape[0], unknown(), unknown(), size(2)])


RULES = (
    Rule("Conv", convolution, f"{WINDOW} group"),
    Rule("ConvTranspose", transposed_convolution, f"{WINDOW} group output_padding output_shape"),
    Rule(
        "AveragePool LpPool MaxPool", pool, f"{WINDOW} ceil_mode count_include_pad p storage_order"
    ),
    Rule("GlobalAveragePool GlobalLpPool GlobalMaxPool", global_pool, "p"),
    Rule("DepthToSpace SpaceToDepth", move_blocks, "blocksize mode"),
    Rule("GridSample", grid_sample, "align_corners mode padding_mode"),
    Rule(
        "Resize Upsample",
        resize,
        "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
        "extrapolation_value keep_aspect_ratio_policy mode nearest_mode scales",
    ),
    Rule("STFT", short_time_fourier_transform, "onesided"),
    Rule(
        "FusedConv",
        convolution,
        f"{WINDOW} activation activation_params group",
        MICROSOFT,
        inputs=3,
    ),
)
