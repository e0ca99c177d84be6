import numpy as np
import pytest

from inference.errors import BadRequest
from inference.schema.element_types import BY_NAME
from inference.schema.signature import Port
from inference.tasks.detection import fitting
from inference.tasks.detection.task import DETECTION
from tests.support.detectors import DETR, scene
from tests.tasks.versions import PICTURE, PIXELS, Runs, target

ANY_SIZE = Port("pixels", BY_NAME["float32"], ("N", 3, "H", "W"))
DETR_OUTPUTS = {"logits": ("N", 9, 4), "pred_boxes": ("N", 9, 4)}
YOLO_OUTPUTS = {"y": ("N", "C", "B")}


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({"pad_size": {"height": 8, "width": 8}}, "'pad_size' is not implemented"),
        ({"size": {"max_height": 8, "max_width": 8}}, "'max_height'"),
        ({"do_center_crop": True}, "'do_center_crop'"),
        ({"image_processor_type": "OwlViTImageProcessor"}, "'OwlViTImageProcessor'"),
    ],
)
def test_a_setting_that_is_not_implemented_is_refused_by_name(settings, change, word):
    files = {"preprocessor_config.json": DETR | change}
    assert word in settings("detection", ANY_SIZE, DETR_OUTPUTS, files, {})["problem"]
    stated = {"layout": "detr", "height": 8, "width": 8, "mean": [0], "std": [1]}
    assert settings("detection", ANY_SIZE, DETR_OUTPUTS, files, stated)["ignored"] == [*files]


def test_an_export_of_one_size_is_stretched_to_only_if_that_is_stated(settings):
    files = {"preprocessor_config.json": DETR}
    assert "dynamic height" in settings("detection", PIXELS, DETR_OUTPUTS, files, {})["problem"]
    found = settings("detection", PIXELS, DETR_OUTPUTS, files, {"height": 8, "width": 8})
    assert fitting.plan((30, 10), found).resized == (8, 8)


def test_a_segmenter_is_refused(settings):
    outputs = DETR_OUTPUTS | {"pred_masks": ("N", 9, 8, 8)}
    files = {"preprocessor_config.json": DETR}
    assert "segmentation" in settings("detection", ANY_SIZE, outputs, files, {})["problem"]


@pytest.mark.parametrize(("step", "rows"), [(1, 160), (32, 96)])
def test_a_letterbox_has_the_image_in_the_middle_of_grey(settings, step, rows):
    stated = {"layout": "yolo", "height": 160, "width": 160, "size_multiple": step}
    fit = fitting.plan((240, 118), settings("detection", ANY_SIZE, YOLO_OUTPUTS, {}, stated))
    edge = np.asarray(fitting.apply(scene((240, 118)), fit, "opencv"))[:, 0, 0].tolist()
    above = (rows - 79) // 2
    assert edge == [114] * above + [128] * 79 + [114] * (above + 1)
    assert fit.from_input(np.float32([[-5, 0, 170, rows]])).tolist() == [[0, 0, 240, 118]]


@pytest.mark.parametrize(
    ("column", "word"),
    [
        ([4, 4, 2, 2, np.nan], "NaN"),
        ([4, np.inf, 2, 2, 0.9], "not finite"),
        ([4, 4, 2, 2, 7], "a score over 1"),
        ([4, 4, 2, 2], r"the shape \[1, 4, 1\]"),
    ],
)
def test_outputs_that_mean_nothing_are_not_given_as_objects(settings, column, word):
    found = settings("detection", PIXELS, YOLO_OUTPUTS, {}, {"layout": "yolo"})
    exchange = DETECTION.decode_call(target(PIXELS, YOLO_OUTPUTS, detection=found), PICTURE, {})
    with pytest.raises(BadRequest, match=f"image 0: .*{word}"):
        exchange.run(Runs(lambda tensors, names: [np.float32(column).reshape(1, -1, 1)]))
