"""Detectors of each layout find the same patches, in the upright original's pixels."""

import base64

import pytest
from PIL import Image

from tests.support import detectors, models
from tests.support.clients import ok, refused
from tests.support.detectors import NAMES, PATCHES, ULTRALYTICS, scene
from tests.support.image_samples import DATA
from tests.support.images import send
from tests.support.samples import saved

SCENE = saved(scene())
FILES = {
    "detr": detectors.detr_files,
    "detr with a mask": lambda: detectors.detr_files(mask=[1, "H", "W"]),
    "detr with a fixed mask": lambda: detectors.detr_files(mask=[1, 64, 64]),
    "yolo": lambda: {"model.onnx": detectors.yolo()},
    "yolo of any size": lambda: {"model.onnx": detectors.yolo(size=("H", "W"))},
    "yolov5": lambda: {"model.onnx": detectors.yolov5()},
    "end to end": lambda: {"model.onnx": detectors.end_to_end()},
}


@pytest.fixture(scope="module")
def yolo(api):
    return api.serve(detectors.yolo())


@pytest.fixture(scope="module")
def detr(api):
    return api.serve(models.zipped(detectors.detr_files()))


def detect(api, name, image=SCENE, **query):
    return api.post(f"/models/{name}:1", content=image, params=query)


def labels(reply):
    return [each["label"] for each in ok(reply)]


def state(api, name, **settings):
    return api.patch(f"/api/models/{name}/versions/1", json={"detection": settings})


def version(api, name):
    return ok(api.get(f"/api/models/{name}/versions/1"))


@pytest.mark.parametrize("kind", FILES)
def test_each_layout_is_recognised_and_finds_the_patches_however_the_photo_lies(api, kind):
    name = api.serve(models.zipped(FILES[kind]()))
    assert list(version(api, name)["adapters"]) == ["detection"]
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = saved(scene().transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif, quality=95)
    tall = {"red": (10, 200, 80, 300), "green": (0, 0, 50, 60)}
    for image, patches in (
        (SCENE, PATCHES),
        (turned, PATCHES),
        (saved(scene((90, 300), **tall)), tall),
    ):
        found = {each["label"]: each for each in ok(send(api, name, image))["detections"][0]}
        assert {label: each["score"] for label, each in found.items()} == pytest.approx(
            {"red": 0.8, "green": 0.9}
        )
        for label, each in found.items():
            assert tuple(each["box"].values()) == pytest.approx(patches[label], abs=1.5)
            assert each["index"] == detectors.COLOURS.index(label)
    assert ok(detect(api, name, saved(Image.new("RGB", (50, 50), "grey")))) == []
    assert ok(detect(api, name, saved(Image.new("L", (1, 9000))))) == []


def test_hugging_face_s_reply_has_whole_pixels_in_each_library_s_own_order(api, yolo, detr):
    box = {"xmin": 150, "ymin": 10, "xmax": 229, "ymax": 109}
    assert ok(detect(api, yolo))[0] == {"score": pytest.approx(0.9), "label": "green", "box": box}
    assert labels(detect(api, detr)) == ["red", "green"]
    assert labels(detect(api, detr, max_detections=1)) == ["green"]


def test_a_request_chooses_the_threshold_and_the_suppression(api, yolo):
    assert labels(detect(api, yolo)) == ["green", "red"]
    assert labels(detect(api, yolo, threshold=0.85)) == ["green"]
    assert labels(detect(api, yolo, iou=1)) == ["green", "red", "green", "red"]
    assert labels(detect(api, yolo, iou=0.99, threshold=0.42)) == ["green", "red", "green"]
    body = {"inputs": [base64.b64encode(SCENE).decode()] * 2, "parameters": {"threshold": 0.85}}
    assert list(map(len, ok(api.post(f"/models/{yolo}:1", json=body)))) == [1, 1]
    several = ok(send(api, yolo, SCENE, saved(scene(blue=(0, 0, 50, 50))), threshold=0.85))
    assert list(map(len, several["detections"])) == [1, 0]
    for wrong in ("1.5", "-1", "nan", "high"):
        refused(detect(api, yolo, threshold=wrong), 400, "threshold", "from 0 to 1")
        refused(send(api, yolo, SCENE, threshold=wrong), 400, "threshold", "from 0 to 1")
    refused(detect(api, yolo, top_k=1), 400, "'top_k'")


def test_a_model_with_no_metadata_is_a_detector_once_its_layout_is_stated(api):
    name = api.serve(detectors.yolo({}))
    assert version(api, name)["adapters"] == {}
    refused(state(api, name, threshold=0.1), 400, "`layout`", "yolov5")
    refused(state(api, name, layout="detr"), 400, "'pred_boxes'")
    refused(state(api, name, layout="yolo", labels=["a", "b"]), 400, "2 labels", "3 classes")
    ok(state(api, name, layout="yolo"))
    assert labels(detect(api, name)) == ["LABEL_1", "LABEL_0"]
    ok(state(api, name, layout="yolo", labels=[*"abc"], threshold=0.85, letterbox=False))
    (found,) = ok(detect(api, name))
    assert found["label"] == "b"
    assert tuple(found["box"].values()) == pytest.approx(PATCHES["green"], abs=1.5)
    ok(state(api, name, layout="end_to_end"))
    refused(detect(api, name), 400, "image 0", "check the version's detection settings")


def test_long_names_are_read_whole_and_a_file_of_labels_overrides_them(api):
    long = {0: "it's " * 200, 1: "зелёный", 2: "b"}
    padded = str(long).replace(", 1:", "," + " " * 20_000 + "1:")
    name = api.serve(detectors.yolo(ULTRALYTICS | {"names": padded}))
    assert labels(detect(api, name)) == [long[1], long[0]]
    name = api.serve(models.zipped({"model.onnx": detectors.yolo(), "labels.txt": "r\ng\nb"}))
    assert labels(detect(api, name)) == ["g", "r"]
    assert "the model's metadata: names" in version(api, name)["ignored"]


@pytest.mark.parametrize(
    ("metadata", "words"),
    [
        (ULTRALYTICS | {"task": "pose"}, "a pose model"),
        (ULTRALYTICS | {"task": "segment"}, "a segmentation model"),
        (ULTRALYTICS | {"task": "obb"}, "an OBB model"),
        (ULTRALYTICS | {"names": "{0: 'a', 1: 'b'}"}, "2 labels"),
        (ULTRALYTICS | {"names": "{0: 'a', 1: 'b', 7: 'c'}"}, "each number from 0 up"),
        (ULTRALYTICS | {"names": "list('abc')"}, "each number from 0 up"),
        (ULTRALYTICS | {"head": "RTDETRDecoder"}, "'RTDETRDecoder' is not implemented"),
        (NAMES, "3 labels"),
    ],
)
def test_what_is_not_a_plain_detector_is_refused_by_name(api, metadata, words):
    name = api.serve(detectors.yolo(metadata))
    refused(detect(api, name), 400, words)


def test_a_detector_whose_outputs_were_read_as_an_image_s_still_gives_them(api):
    name = api.serve(detectors.yolo())
    ok(api.patch(f"/api/models/{name}/versions/1", json={"image": {"mean": 0, "std": 1}}))
    assert list(ok(send(api, name, SCENE))) == ["output0"]
    assert labels(detect(api, name)) == ["green", "red"]


def test_a_detector_says_what_it_is_when_asked_for_an_embedding(api, detr):
    reply = api.post("/v1/embeddings", json={"model": f"{detr}:1", "input": "A sentence."})
    assert reply.status_code == 400
    assert f"an object detector, and takes images at /models/{detr}:1" in reply.text


def test_a_heic_can_be_an_example_though_that_is_run_in_a_child_process(api):
    name = api.serve(detectors.yolo())
    photo = base64.b64encode((DATA / "photos" / "turned-tiles.heic").read_bytes()).decode()
    body = {"version": "1", "task": "detection", "inputs": photo}
    address = f"/api/models/{name}/examples/phone"
    assert api.put(address, json=body).status_code == 201
    assert '"blue"' in api.get(address).text
